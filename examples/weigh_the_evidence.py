"""Ask why edges are there, how sure they are and how often they recur. Writes three PNG files."""

import lowcit
from lowcit.pgmpy import standard_network

alarm = standard_network("alarm")
data = alarm.sample(4_000)

result = lowcit.learn(data)
print(result, end="\n\n")
print(result.explain("HR", "CO"))
print(result.explain("HR", "ARTCO2"), end="\n\n")
doubtful = result.edges.query("edge_probability < 0.95")
print(doubtful[["source", "target", "edge_probability"]].round(2), end="\n\n")
print(lowcit.stability(data, resamples=30))

result.plot().figure.savefig("alarm.png")
result.plot(against=alarm.dag).figure.savefig("alarm-against-truth.png")
result.plot_convergence().figure.savefig("alarm-convergence.png")
