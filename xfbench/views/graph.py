"""The dependences as a graph of statements and arrays."""

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import graphviz
from markupsafe import Markup

from xfbench import analysis, limits, verify, workers
from xfbench.analysis.graph import Dependence, Dependences
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement
from xfbench.views.markup import printable, request, shortened, standing_alone, tag
from xfbench.views.plots import BLUE, GREY, PALETTE, RED
from xfbench.views.violations import judged

_LOOKS = {"flow": (BLUE, "solid"), "anti": (PALETTE[1], "dashed"), "output": (PALETTE[3], "dotted")}
_FONT = {"fontname": "Helvetica", "fontsize": "11"}
#: The edges from an array with more readers than this would hide everything else.
_READERS = 8
_LABEL = 34
_LAYOUT_SECONDS = 60


class Graph(graphviz.Digraph):  # type: ignore[misc]
    """A graph that is laid out by `dot`, or else by the Graphviz inside pygraphviz."""

    def pipe(self, format: str | None = None, *args: Any, **kwargs: Any) -> Any:
        """The rendered graph, as `graphviz.Digraph.pipe` gives it."""
        if shutil.which("dot"):
            return super().pipe(format, *args, **kwargs)
        data = workers.call(
            _bundled, self.source, format or self.format, pool="views", timeout=_LAYOUT_SECONDS
        )
        return data.decode(kwargs["encoding"]) if kwargs.get("encoding") else data

    def _repr_image_svg_xml(self) -> str:
        return str(self.pipe("svg", encoding="utf-8"))

    def _repr_mimebundle_(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """With HTML too, which follows the theme, and shows in a notebook that is not trusted."""
        bundle: dict[str, Any] = super()._repr_mimebundle_(*args, **kwargs)
        if svg := bundle.get("image/svg+xml"):
            graph = tag("div", _element(svg, {}), cls="xf-graph xf-table")
            bundle["text/html"] = str(standing_alone(graph))
        return bundle

    def __repr__(self) -> str:
        return str(self.source)


def _bundled(source: str, file_format: str) -> bytes:
    # In a worker: the library is not thread-safe, cannot be interrupted, and prints warnings.
    import pygraphviz

    return bytes(pygraphviz.AGraph(string=source).draw(format=file_format, prog="dot"))


def _label(*lines: str) -> str:
    """Graphviz reads backslashes, entities, and a label in angle brackets."""
    escaped = (printable(line).replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
    return str(graphviz.nohtml("\\n".join(escaped)))


def _gist(statement: Statement) -> str:
    """The statement; if it is long, without its indices."""
    text = str(statement)
    if len(text) > _LABEL:
        text = re.sub(r"(?<=\w)\[[^\[\]]*\]", "[…]", text)
    return shortened(text, _LABEL)


def subjects(kernel: Kernel) -> dict[str, tuple[str, str]]:
    """What each node stands for. Nodes go by number, so that no name of a user's is an id."""
    statements = [s.id for s in kernel.assignments]
    return {f"s{n}": ("statement", name) for n, name in enumerate(statements)} | {
        f"a{n}": ("array", name) for n, name in enumerate(kernel.arrays)
    }


def dependence_graph(found: Dependences) -> Graph:
    """Reads and writes as thin lines, and dependences as arrows with their kind and distance."""
    kernel = found.kernel
    nodes = {subject: node for node, subject in subjects(kernel).items()}
    graph = Graph(
        "dependences",
        graph_attr={"nodesep": "0.3", "ranksep": "0.22", "pad": "0.1", "nslimit": "8"},
        node_attr={**_FONT, "color": GREY, "style": "filled", "height": "0.3"},
        edge_attr={**_FONT, "fontsize": "10", "arrowsize": "0.7"},
    )
    statements = [expand_statement(s, kernel) for s in kernel.assignments]
    limits.enforce("The number of statements in a graph", len(statements), limits.GRAPH_STATEMENTS)
    readers: dict[str, dict[str, None]] = {name: {} for name in kernel.arrays}
    thin = {"color": "#88888877", "arrowsize": "0.5"}
    for statement in statements:
        node, label = nodes["statement", statement.id], _gist(statement)
        looks = {"shape": "box", "style": "rounded,filled", "fillcolor": "#e9f2fb"}
        graph.node(node, _label(statement.id, label), id=f"xf-{node}", **looks)
        _edge(graph, node, nodes["array", statement.target.name], **thin)
        for access in statement.reads:
            readers[access.name][node] = None
    for name, reading in readers.items():
        node, many = nodes["array", name], len(reading) > _READERS
        label = _label(name, *[f"read by {len(reading)} statements"] * many)
        graph.node(node, label, id=f"xf-{node}", fillcolor="#f5f5f5", width="0.4")
        for reader in () if many else reading:
            _edge(graph, node, reader, **thin)
    _add_dependences(graph, found.edges, nodes)
    return graph


def _edge(graph: Graph, tail: str, head: str, label: str | None = None, **looks: str) -> None:
    graph.edge(tail, head, label, id=f"xf-{tail}-{head}-{len(graph.body)}", **looks)


def _add_dependences(
    graph: Graph, edges: Iterable[Dependence], nodes: dict[tuple[str, str], str]
) -> None:
    bundles: dict[tuple[str, str, bool], list[Dependence]] = {}
    for edge in sorted(edges, key=lambda edge: not edge.violated):
        bundles.setdefault((edge.source, edge.sink, edge.violated), []).append(edge)
    for (source, sink, violated), bundle in list(bundles.items())[: limits.GRAPH_EDGES]:
        colour, style = _LOOKS[min((edge.kind for edge in bundle), key=list(_LOOKS).index)]
        tail, head = nodes["statement", source], nodes["statement", sink]
        # Two loops on one side of a node would run through each other's labels.
        crowded = source == sink and not violated and (source, sink, True) in bundles
        _edge(
            graph,
            tail,
            head,
            _label(*_edge_lines(bundle)),
            color=RED if violated else colour,
            fontcolor=RED if violated else "#444444",
            style=style,
            penwidth="2" if violated else "1.2",
            constraint=str(int(tail[1:]) <= int(head[1:])).lower(),
            **({"tailport": "w", "headport": "w"} if crowded else {}),
            **{"class": "violated" if violated else "kept"},
        )
    if len(bundles) > limits.GRAPH_EDGES:
        graph.attr(label=f"{len(bundles) - limits.GRAPH_EDGES:,} more edges are not drawn.")


def _edge_lines(bundle: Sequence[Dependence]) -> list[str]:
    lines = dict.fromkeys(
        f" {e.kind}{'' if e.certain else '?'} {e.vector if e.loops else e.array}" for e in bundle
    )
    return [*lines][:4] + [f" and {len(lines) - 4} more"] * (len(lines) > 4)


def graph_svg(kernel: Kernel) -> Markup:
    """The dependence graph of `kernel`."""
    return laid_out(judged(analysis.dependences(kernel), verify.prove_state(kernel)))


def laid_out(found: Dependences, clickable: bool = False, in_worker: bool = False) -> Markup:
    """The graph as an SVG element. A caller that is `in_worker` needs no second one."""
    graph = dependence_graph(found)
    direct = in_worker and not shutil.which("dot")
    text = (_bundled(graph.source, "svg") if direct else graph.pipe("svg")).decode()
    return _element(text, subjects(found.kernel) if clickable else {})


def _element(text: str, known: Mapping[str, tuple[str, str]]) -> Markup:
    """Graphviz's file as an element of a page, in which the `known` nodes are buttons."""
    text = re.sub(r"<!--.*?-->|<title>.*?</title>", "", text[text.index("<svg") :], flags=re.S)

    def opening(match: re.Match[str]) -> str:
        # Ids are dropped, since a page may hold many graphs.
        ends = [node for node in match[1].split("-") if node in known]
        group = tag("g", cls=match[2], data_nodes=" ".join(ends) or None)
        if len(ends) == 1:
            kind, name = known[ends[0]]
            send, label = request("select", kind=kind, name=name), f"{kind} {name} in the graph"
            marks = {"data_send": send, "role": "button", "tabindex": 0, "aria_label": label}
            group = tag("g", cls="node", data_nodes=ends[0], **marks)
        return str(group).removesuffix("</g>")

    return Markup(re.sub(r'<g id="([^"]*)" class="([^"]*)">', opening, text.replace("&#45;", "-")))
