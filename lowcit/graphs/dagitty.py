"""Graphs in the text of dagitty (Textor and others, 2016), such as ``dag { a -> b <- c }``."""

import itertools
import re
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import networkx as nx

_TOKEN = re.compile(
    r"""[\s;]*(?:
        (?P<quoted>"(?:\\"|[^"])*+")
      | (?P<sign>[<@]?-[->@]@?|[<@]-|[{}\[\]=,])
      | (?P<word>-?[\w.]+)
      | (?P<other>[^\s;])
    )""",
    re.VERBOSE,
)
"""Spaces, new lines and semicolons all part the tokens, and mean nothing more."""
_SIGNS_OF_EDGES = frozenset(["->", "<-", "<->", "--", "@->", "<-@", "@-@", "@--", "--@"])
"""Only the first two are arrows. The others belong to graphs with open or hidden causes."""
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
"""dagitty refuses these even within quotes."""
_REFUSED_NAME = re.compile(
    r"graph|node|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String"
    r"|valueOf|__(proto|(define|lookup)[GS]etter)__|.*\\"
)
"""Two words of dagitty's grammar, what every object has in its JavaScript, and any name whose last
character would escape the closing quote."""


def to_dagitty(dag: nx.DiGraph) -> str:
    """The DAG with a line for each node, and then one for each arrow."""
    quoted = {
        label: '"' + name.replace('"', r"\"") + '"' for label, name in spell_names(dag).items()
    }
    arrows = [f"{quoted[tail]} -> {quoted[head]}" for tail, head in dag.edges]
    return "\n".join(["dag {", *quoted.values(), *arrows, "}", ""])


def spell_names(labels: Iterable[Hashable]) -> dict[Hashable, str]:
    """A distinct name for each label, which is its text wherever dagitty can hold that."""
    names = {label: _CONTROL_CHARACTER.sub(" ", str(label)) for label in labels}
    # A label that is a fit name as it stands keeps it, so the others choose last.
    unchanged = [name for label, name in names.items() if name == label]
    kept = {name for name in unchanged if not _REFUSED_NAME.fullmatch(name)}
    taken = set(kept)
    for label in [label for label in names if label not in kept]:
        while names[label] in taken or _REFUSED_NAME.fullmatch(names[label]):
            names[label] += "_"
        taken.add(names[label])
    return names


def read_dagitty(text: str) -> nx.DiGraph:
    """The graph on the names in the text. Positions, roles and other attributes are left out."""
    return _Parser(text).read()


class _Token(NamedTuple):
    text: str
    """Empty at the end of the text."""
    name: str | None
    """What it says, if it is a word or is quoted."""
    start: int


class _Parser:
    """Reads from left to right, and adds each node and arrow to `graph` as it comes."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._graph = nx.DiGraph()
        tokens = [*map(_token_of, _TOKEN.finditer(text)), _Token("", None, len(text))]
        self._unread = tokens[::-1]
        """The next token comes last."""

    def read(self) -> nx.DiGraph:
        ahead = [token.text for token in self._unread[:-4:-1]]
        if ahead[0] in ("dag", "digraph", "pdag", "mag", "pag") and "{" in ahead:
            self._unread.pop()
            if self._next.name is not None:  # The graph may have a name of its own.
                self._unread.pop()
        while self._next.text:
            self._read_statement()
        return self._graph

    @property
    def _next(self) -> _Token:
        return self._unread[-1]

    def _skip(self, text: str) -> bool:
        """Pass the next token if it is this one, and say whether it was."""
        is_next = self._next.text == text
        if is_next:
            self._unread.pop()
        return is_next

    def _read_statement(self) -> list[str]:
        """A setting such as ``bb="0,0,1,1"``, or a path with its attributes. Gives its nodes."""
        if len(self._unread) > 1 and self._unread[-2].text == "=":
            self._read_setting()
            return []
        groups = [self._read_group()]
        while self._next.text in _SIGNS_OF_EDGES:
            sign = self._unread.pop().text
            groups.append(self._read_group())
            for left, right in itertools.product(groups[-2], groups[-1]):
                self._add_edge(left, sign, right)
        if self._skip("["):
            while not self._skip("]"):
                self._read_setting()
                self._skip(",")
        return list(itertools.chain.from_iterable(groups))

    def _read_group(self) -> list[str]:
        """One node, or all those between a pair of braces."""
        if not self._skip("{"):
            name = self._read_name()
            self._graph.add_node(name)
            return [name]
        names = []
        while not self._skip("}"):
            names += self._read_statement()
        return names

    def _read_setting(self) -> None:
        self._read_name()
        if self._skip("="):
            self._read_name()

    def _read_name(self) -> str:
        token = self._next
        if token.name is not None:
            self._unread.pop()
            return token.name
        line = self._text.count("\n", 0, token.start) + 1
        fault = f"has {token.text!r} on line {line}" if token.text else "ends"
        raise ValueError(
            f"The dagitty text {fault}, where a name or a closing bracket should come. Write it "
            """as in 'dag { age -> "blood pressure" }', with double quotes around any name """
            "that has spaces or signs."
        )

    def _add_edge(self, left: str, sign: str, right: str) -> None:
        if sign == "->":
            self._graph.add_edge(left, right)
        elif sign == "<-":
            self._graph.add_edge(right, left)
        else:
            raise ValueError(
                f"The dagitty text has {left!r} {sign} {right!r}, which is no arrow. Write -> or "
                "<-. For a graph with hidden causes, use lowcit.latent."
            )


def _token_of(match: re.Match[str]) -> _Token:
    assert match.lastgroup is not None
    text = match[match.lastgroup]
    name = text[1:-1].replace(r"\"", '"') if match["quoted"] else match["word"]
    return _Token(text, name, match.start(match.lastgroup))
