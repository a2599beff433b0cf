"""From a `Program` to the tree of its code: functions, and host loops around them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from xfbench.errors import CodegenError
from xfbench.ir.affine import tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import HARDWARE_AXES
from xfbench.ir.traverse import accesses, free_variables, substitute
from xfbench.lowering.bounds import LoopContext, at_least, at_most, loop_range
from xfbench.lowering.copies import with_waits
from xfbench.lowering.emitted import (
    Assign,
    For,
    Function,
    If,
    Node,
    expressions_in,
    map_bodies,
    map_expressions,
    walk,
)
from xfbench.lowering.instances import Instances, definitions
from xfbench.lowering.loops import LoopGenerator
from xfbench.lowering.program import HostLoop, Launch, Program, statements_of
from xfbench.poly.sets import domain_set


def _with_loop_names(
    body: Iterable[Node], kernel: Kernel, instances: Mapping[str, Instances]
) -> tuple[Node, ...]:
    """Write each id in a bound or guard as the loop that a statement beneath has on that axis."""
    integers = kernel.integers.union(HARDWARE_AXES)

    def named(node: Node) -> Node:
        if not isinstance(node, For | If):
            return node
        names: dict[str, Expr] = {}
        for inner in walk([node]):
            hardware = instances[inner.statement].hardware if isinstance(inner, Assign) else {}
            for loop, value in hardware.items():
                axis = kernel.tags[loop]
                names.setdefault(axis, Var(loop) - value + Var(axis))

        def rename(expr: Expr) -> Expr:
            plain = free_variables(expr).isdisjoint(names)
            return expr if plain else tidy(substitute(expr, names), integers)

        return map_bodies(map_expressions(node, rename), lambda inside: map(named, inside))

    return tuple(map(named, body))


def _function(
    kernel: Kernel, launch: Launch, scope: LoopContext, widths: Sequence[int]
) -> Function:
    generator = LoopGenerator(kernel, with_waits(kernel, launch), widths)
    body = _with_loop_names(generator.emit(scope), kernel, generator.instances)
    statements = statements_of(launch.body)
    defined = {n: e for s in statements for n, e in definitions(kernel, launch, s).items()}
    used = {access.name for expr in expressions_in(body) for access in accesses(expr)}
    arrays = [array for array in kernel.arrays.values() if array.name in used]
    buffers = [array.name for array in arrays if array.space in (Space.GLOBAL, Space.CONSTANT)]
    parameters = (*kernel.sizes, *launch.host_loops, *kernel.scalars, *buffers)
    temporaries = tuple(array.name for array in arrays if array.name not in buffers)
    return Function(launch.name, launch.grid, defined, parameters, temporaries, body)


def _host(
    kernel: Kernel, body: Iterable[HostLoop | Launch], scope: LoopContext, widths: Sequence[int]
) -> Iterator[Node]:
    for node in body:
        if isinstance(node, Launch):
            yield _function(kernel, node, scope, widths)
            continue
        inner = scope.inside(node.name)
        sets = [
            domain_set(kernel, inner.dims, s.domain, s.nest)
            for launch in Program(kernel, node.body).launches()
            for s in statements_of(launch.body)
        ]
        found = loop_range(tuple(sets), inner)
        if found is None:
            continue
        if found.lower is None or found.upper is None:
            raise CodegenError(
                f"{node.name!r} must run on the host, since work-groups inside it depend on each "
                "other, but its bounds are read from data on the device."
            )
        variable = Var(node.name)
        inner = inner.given([*at_least(variable, found.lower), *at_most(variable, found.upper)])
        launches = tuple(_host(kernel, node.body, inner, widths))
        yield For(node.name, found.lower, found.upper, launches, mode="host")


def emit(program: Program, vector_widths: Sequence[int]) -> tuple[Node, ...]:
    """The bounds, guards and launches that carry out `program`, with vectors of these widths."""
    kernel = program.kernel
    scope = LoopContext(
        kernel.sizes, (), tuple(constraint.expr for constraint in kernel.assumptions)
    )
    return tuple(_host(kernel, program.body, scope, vector_widths))
