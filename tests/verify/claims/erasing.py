"""A kernel as if it had been written by hand: without history, claims or the names that it had."""

from dataclasses import replace

from xfbench.ir.expr import Access, Reduce, Var
from xfbench.ir.kernel import Step
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import rewrite
from xfbench.lowering.automatic import place_automatic_loops


def erased(kernel):
    """The same program at step 0. Its loops, temporaries and statements take each other's names.

    `l.auto` is placed first, since where it goes depends on the history.
    """
    kernel = place_automatic_loops(without_rules(kernel))
    temporaries = [name for name, array in kernel.arrays.items() if array.temporary]
    names = _rotated(kernel.loops) | _rotated(temporaries)
    ids = _rotated([statement.id for statement in kernel.statements])

    def renamed(node):
        if isinstance(node, Reduce):
            return replace(node, loops=tuple(map(names.get, node.loops)), labels=())
        if isinstance(node, Var | Access):
            return replace(node, name=names.get(node.name, node.name))
        return node

    statements = (
        replace(
            statement.map_exprs(lambda expr: rewrite(expr, renamed)),
            id=ids[statement.id],
            nest=tuple(map(names.get, statement.nest)),
            origin=None,
            role="",
            **({"labels": ()} if statement.kind == "assign" else {}),
        )
        for statement in kernel.statements
    )
    arrays = (replace(array, name=names.get(n, n)) for n, array in kernel.arrays.items())
    return replace(
        kernel,
        statements=tuple(statements),
        arrays={array.name: array for array in arrays},
        tags={names[loop]: tag for loop, tag in kernel.tags.items() if loop in names},
        slabs={names[loop]: ends for loop, ends in kernel.slabs.items() if loop in names},
        step=Step("make_kernel"),
        typing=None,
        earlier=(),
    )


def _rotated(names):
    """Each name takes the place of the one before it, and the first gets a new one."""
    return dict(zip(names, [f"{name}_new" for name in names[:1]] + list(names), strict=False))
