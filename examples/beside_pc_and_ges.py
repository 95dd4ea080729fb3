"""Call lowcit where causal-learn's PC and GES stood, and speed PC up with its tests."""

from causallearn.graph.SHD import SHD
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.ScoreBased.GES import ges

from lowcit.causallearn import lowcit_search, register_tests
from lowcit.pgmpy import standard_network

frame = standard_network("survey").sample(20_000)
data, names = frame.to_numpy(), list(frame)

cg = lowcit_search(data, node_names=names)
print(cg.G)

register_tests()
space = cg.result.search_space("causallearn")
quiet = {"node_names": names, "show_progress": False}
others = {
    "PC": pc(data, 0.01, "gsq", **quiet).G,
    "PC on a compiled test": pc(data, 0.01, "lowcit_gsq", **quiet).G,
    "PC on lowcit's default test": pc(data, 0.01, "lowcit", **quiet).G,
    "PC within the prior graph": pc(data, 0.01, "gsq", background_knowledge=space, **quiet).G,
    "GES": ges(data, "local_score_BDeu", node_names=names)["G"],
}
for name, graph in others.items():
    print(f"{name} differs from lowcit on {SHD(cg.G, graph).get_shd()} pairs")
