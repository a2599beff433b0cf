"""One or several launches as a kernel."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pycparser import c_ast

from xfbench.errors import ParseError, unknown_name
from xfbench.frontend.c.axes import Axes
from xfbench.frontend.c.opencl.bounds import drop_loose_bounds, settle_strides
from xfbench.frontend.c.opencl.dialect import LOCAL, Dialect
from xfbench.frontend.c.opencl.items import WorkItem
from xfbench.frontend.c.opencl.launches import (
    FORM,
    HostLoop,
    Launch,
    given_launch,
    sizes_in,
    written_launches,
)
from xfbench.frontend.c.opencl.phases import in_phases
from xfbench.frontend.c.parsing import Node, Unit
from xfbench.frontend.c.statements import parameters
from xfbench.frontend.c.translator import Options, translate
from xfbench.frontend.c.values import LONG, CType, Value, Variable
from xfbench.ir.affine import simplify
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, Const, Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Separator
from xfbench.ir.traverse import variable_names

Plan = Sequence[Launch | HostLoop]


def _parts(plan: Plan) -> Iterator[Launch | HostLoop]:
    for part in plan:
        yield part
        yield from _parts(part.body) if isinstance(part, HostLoop) else ()


def _plan(dialect: Dialect, name: object, sizes: tuple[object, object]) -> Plan:
    """The launches, each with the name of its kernel."""
    if name is not None and (not isinstance(name, str) or name not in dialect.kernels):
        raise ParseError(unknown_name("kernel", str(name), dialect.kernels))
    global_size, local_size = sizes
    if global_size is None:
        plan = written_launches(dialect.kernels) if local_size is None else []
        plan = [p for p in _parts(plan) if getattr(p, "kernel", "") == name] if name else plan
        if not plan:
            raise ParseError(f"Give global_size=[...], or put this before the kernel: `{FORM}`")
        return plan
    if name is None and len(dialect.kernels) > 1:
        raise ParseError(f"There are several kernels: {', '.join(dialect.kernels)}. Give name=.")
    name = name or next(iter(dialect.kernels))
    if local_size is None and name in dialect.required:
        count = len(sizes_in(global_size, "global_size"))
        local_size = [str(n) for n in sizes_in(dialect.required[name], "local_size")[:count]]
    return [given_launch(name, global_size, local_size)]


def read_program(
    dialect: Dialect, name: object, sizes: tuple[object, object], scratch: object, options: Options
) -> Kernel:
    """Step 0, for a global and a local size or else for the launches that comments describe."""
    plan = _plan(dialect, name, sizes)
    launches = [part for part in _parts(plan) if isinstance(part, Launch)]
    for launch in (launch for launch in launches if launch.kernel in dialect.required):
        token, required = dialect.kernels[launch.kernel], dialect.required[launch.kernel]
        if sizes_in(required, "local_size") != (*map(Const, launch.items or ()), ONE, ONE)[:3]:
            raise token.source.error(f"This kernel requires groups of ({required}).", token.start)
    listed = scratch.replace(",", " ").split() if isinstance(scratch, str) else scratch or []
    if not isinstance(listed, list):
        raise ParseError(f"temporaries= takes names, not {scratch!r:.80}.")
    unit, kernels = dialect.parse(list(dict.fromkeys(launch.kernel for launch in launches)))

    def reader(chosen: Options) -> Program:
        made = Program(unit, kernels, plan, chosen)
        made.is_cuda, made.scratch = dialect.is_cuda, [*map(str, listed)]
        return made

    return translate(reader, options)


def _joined(kernels: Sequence[Node], counters: set[str]) -> Node:
    """A function with the parameters and the bodies of all kernels. `f_1` and `f_2` make `f`."""
    listed = [
        node for kernel in kernels for node in parameters(kernel) if node.name not in counters
    ]
    declared = copy.copy(kernels[0].decl)
    declared.type = c_ast.FuncDecl(c_ast.ParamList(listed), declared.type.type)
    declared.name = declared.name.removesuffix("_1") if kernels[1:] else declared.name
    return c_ast.FuncDef(declared, None, c_ast.Compound([kernel.body for kernel in kernels]))


class Program(WorkItem):
    """Reads the kernels of a plan. Parameters of one name are one argument.

    Attributes:
        scratch: The buffers that are temporaries.
    """

    scratch: Sequence[str] = ()

    def __init__(self, unit: Unit, kernels: Sequence[Node], plan: Plan, options: Options) -> None:
        self.hosts = {part.name for part in _parts(plan) if isinstance(part, HostLoop)}
        super().__init__(unit, _joined(kernels, self.hosts), options)
        self.kernels, self.plan = {kernel.decl.name: kernel for kernel in kernels}, plan
        # A work item changes only its own copy of a parameter.
        self.changed -= {node.name for node in parameters(self.function)}
        self.tags = {}

    def parameter(self, node: Node) -> None:
        ctype = self.type_of(node.type)
        if node.name in self.scope.maps[0]:
            if self.scope[node.name].ctype != ctype:
                raise self.unit.error(node, f"{node.name!r} has another type in an earlier kernel.")
        elif LOCAL & {*node.quals}:
            self.shared_by_host(node, ctype)
        else:
            super().parameter(node)

    def body(self) -> None:
        buffers = [name for name, ctype in self.arguments.items() if ctype.axes]
        for name in self.scratch:
            if name not in buffers:
                raise ParseError(unknown_name("buffer", name, buffers))
            self.declared[name].temporary, self.declared[name].space = True, Space.GLOBAL
        self._carry_out(self.plan, list(self._prologue))

    def _carry_out(self, plan: Plan, tables: Sequence[Callable[[], None]]) -> None:
        for part in plan:
            if isinstance(part, HostLoop):
                self._sizes(part.first, part.last)
                ends = part.first, simplify(part.last + 1), part.step
                with self.counting(part.name, *ends) as loop, self.inner_scope():
                    value = Value(loop, LONG)
                    self.scope[part.name] = Variable(part.name, CType(LONG), value, None, "fixed")
                    self._carry_out(part.body, tables)
                continue
            self._sizes(*part.groups)
            self.facts.assumed += part.assumed
            self._prologue = list(tables)
            self.run(kernel := self.kernels[part.kernel], part)
            if part is not self.plan[-1]:
                self.separate(Separator("launch", (), (), "gbarrier"), kernel.decl)

    def _sizes(self, *exprs: Expr) -> None:
        """A name in the size of a launch is a size, even if the kernel is not told of it."""
        for name in variable_names(*exprs):
            if name not in (*self.built.open_loops, *self.facts.sizes):
                if name in self.taken and name not in self.arguments:
                    raise ParseError(f"The launch depends on {name!r}, which is no size.")
                self.taken.add(name)
                self.size(name)

    def _fit(self, axes: Axes) -> None:
        """An index past the end of a tile is a fault to be shown, and limits no size."""

    def _shapes(self, axes: Axes) -> None:
        super()._shapes(axes)
        self.arguments = {n: t for n, t in self.arguments.items() if not self.declared[n].temporary}
        in_phases(self.built, self.tags, self.declared, self.facts)
        settle_strides(self.built, [*self.facts.conditions, *self.facts.assumed])
        drop_loose_bounds(self.built, [loop for loop in self.tags if self.tags[loop].is_group])

    def kernel(self) -> Kernel:
        made = super().kernel()
        tags = {loop: axis for loop, axis in self.tags.items() if loop in made.loops}
        return replace(made, tags=tags, hand_fenced=tuple(made.arrays), typing=None)
