"""Faults planted in emitted code, which the audit must find."""

from dataclasses import replace

from xfbench.backends import print_code
from xfbench.ir.expr import FALSE, Binary, Const, Var
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.tags import HARDWARE_AXES
from xfbench.ir.traverse import accesses, free_variables, rewrite, substitute, walk
from xfbench.lowering.emitted import Exchange, For, Function, If
from xfbench.lowering.program import Barrier, Wait


def _on_wrong_ids(expr, function):
    """`expr` with one hardware id in the place of another."""
    ids = {**{axis: Var(axis) for axis in function.grid}, **function.definitions}
    for name in sorted(free_variables(expr).intersection(ids)):
        for axis in function.grid:
            if axis in HARDWARE_AXES and axis not in free_variables(ids[name]):
                yield substitute(expr, {name: Var(axis)})


def _swapped(items, first, second):
    items = list(items)
    items[first], items[second] = items[second], items[first]
    return tuple(items)


def _slips(expr):
    """`expr` with a whole number in one of its indices off."""
    for part in dict.fromkeys(walk(expr)):
        if isinstance(part, Const | Var) and part.dtype == "index":
            for step in (1, 8):
                yield rewrite(expr, lambda x, p=part, s=step: x + s if x == p else x)


def wrong_matches(match):
    """Each kind of fault that can be planted in an instruction, with the faulty match."""
    (issue, *issues), fills = match.issues, match.fills
    for changed in (
        replace(issue, sums=_swapped(issue.sums, 0, -1)),
        replace(issue, a=_swapped(issue.a, 0, -1), b=_swapped(issue.b, 0, -1)),
        replace(issue, a=issue.b[:1] + issue.a[1:]),
        replace(issue, b=match.issues[-1].b),
    ):
        yield "wrong register", replace(match, issues=(changed, *issues))
    yield "wrong count of instructions", replace(match, issues=tuple(issues))
    yield "wrong count of instructions", replace(match, issues=(issue, *match.issues))
    yield "wrong condition", replace(match, reached=FALSE)
    if panel := match.panel:
        wrong = [replace(panel, origin=origin) for origin in _slips(panel.origin)]
        wrong.append(replace(panel, transposed=not panel.transposed))
        wrong.append(replace(panel, across=panel.along, along=panel.across))
        yield from (("wrong panel", replace(match, panel=other)) for other in wrong)
    for number in {0, len(fills) - 1}:
        fill = fills[number]
        others = [replace(fill, values=(x, *fill.values[1:])) for x in _slips(fill.values[0])]
        if fill.load:
            turned = fill.load.removesuffix(".trans") + ".trans" * ("trans" not in fill.load)
            others += [replace(fill, load=turned, axis=axis) for axis in (0, 1)]
        for other in others:
            yield (
                "wrong fragment",
                replace(match, fills=(*fills[:number], other, *fills[number + 1 :])),
            )


def _mutations(node, function):
    """Each kind of fault that can be planted in `node`, with the nodes that replace it."""
    if isinstance(node, Barrier):
        yield f"dropped {type(node).__name__.lower()}", ()
    if isinstance(node, Wait):
        yield "weak wait", (replace(node, pending=node.pending + 1),)
    if isinstance(node, Exchange):
        yield "dropped shuffle", node.body
    if isinstance(node, Barrier) and function.sub_groups and node.fences:
        yield "spared barrier", (replace(node, arrays=tuple(function.sub_groups.owners)),)
    if isinstance(node, Function) and node.sub_groups and node.sub_groups.size > 2:
        halved = replace(node.sub_groups, size=node.sub_groups.size // 2)
        yield "sub-group too small", (replace(node, sub_groups=halved),)
    if isinstance(node, For) and node.match:
        yield from ((kind, (replace(node, match=m),)) for kind, m in wrong_matches(node.match))
    if isinstance(node, For) and node.mode == "plain":
        for delta in (1, -1):
            yield "bound off by one", (replace(node, upper=node.upper + delta),)
            yield "bound off by one", (replace(node, lower=node.lower + delta),)
        for wrong in _on_wrong_ids(node.upper, function):
            yield "wrong hardware id", (replace(node, upper=wrong),)
    # A test of data may need one value in billions to tell a fault from none.
    if isinstance(node, If) and function and not accesses(node.condition):
        test = node.condition
        if isinstance(test, Binary) and test.op in COMPARISONS:
            loosened = Binary(test.op, test.left, test.right + 1)
            yield "bound off by one", (replace(node, condition=loosened),)
        for wrong in _on_wrong_ids(test, function):
            yield "wrong hardware id", (replace(node, condition=wrong),)
    if isinstance(node, Function):
        for axis, size in node.grid.items():
            yield "launch too small", (replace(node, grid={**node.grid, axis: size - 1}),)


def _variants(body, function=None):
    for number, node in enumerate(body):
        options = list(_mutations(node, function))
        inside = node if isinstance(node, Function) else function
        for field in ("body", "otherwise"):
            for kind, part in _variants(getattr(node, field, ()), inside):
                options.append((kind, (replace(node, **{field: part}),)))
        for kind, nodes in options:
            yield kind, (*body[:number], *nodes, *body[number + 1 :])


def planted(rng, code):
    """A kind of fault and `code` with one such fault in it; None if there is no place for one."""
    by_kind = {}
    for kind, body in _variants(code.body):
        by_kind.setdefault(kind, []).append(body)
    if not by_kind:
        return None
    kind = rng.choice(list(by_kind))
    return kind, print_code(code.program, rng.choice(by_kind[kind]))
