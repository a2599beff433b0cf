"""Which dependences are drawn as violated. The analysis estimates that; the proof decides."""

from dataclasses import replace

from xfbench.analysis.graph import Dependence, Dependences, Kind
from xfbench.verify import Finding, Verdict
from xfbench.views.boxes import source_of


def judged(found: Dependences, verdict: Verdict | None) -> Dependences:
    """None without a verdict or with a proof; with a refutation, those of its findings too."""
    if verdict is None or verdict.status == "proved":
        return replace(found, edges=tuple(replace(edge, violation="") for edge in found))
    edges = list(found.edges)
    known = {statement.id for statement in found.kernel.assignments}
    for finding in verdict.findings:
        ends = [end for it in finding.iterations if (end := source_of(it.statement, known))]
        if len(ends) == 2 and finding.array:
            _mark(edges, finding, *ends)
    return replace(found, edges=tuple(edges))


def _mark(edges: list[Dependence], finding: Finding, sink: str, source: str) -> None:
    array = finding.array or ""
    joining = [e for e in edges if e.array == array and {e.source, e.sink} == {source, sink}]
    if any(edge.violated for edge in joining):
        return
    if joining:
        edges[edges.index(joining[0])] = replace(joining[0], violation=finding.message)
        return
    roles = [iteration.role for iteration in finding.iterations]
    kind: Kind = "flow" if roles[0] == "reads" else "anti" if "reads" in roles else "output"
    ends = (source, sink, array, array)
    edges.append(Dependence(kind, array, *ends, (), (), (), None, violation=finding.message))
