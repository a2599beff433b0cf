"""What a work item does: its ids, its address spaces and its barriers."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from pycparser import c_ast

from xfbench.frontend.c.arithmetic import constant
from xfbench.frontend.c.effects import BARRIERS, assigned, has_effects
from xfbench.frontend.c.opencl.builtins import Builtins, arguments
from xfbench.frontend.c.opencl.dialect import GLOBAL_FENCE, LOCAL, LOCAL_FENCE
from xfbench.frontend.c.opencl.launches import Launch
from xfbench.frontend.c.parsing import Node, mentioned, walk
from xfbench.frontend.c.statements import Exits, items, parameters
from xfbench.frontend.c.values import INT, CType, Pointer, Value, Variable
from xfbench.ir.affine import is_affine, simplify
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, ZERO, Const, Expr
from xfbench.ir.kernel import fresh_name
from xfbench.ir.statement import Separator
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Axis
from xfbench.ir.types import DType

_CUDA_IDS = {"threadIdx": "local_id", "blockIdx": "group_id"}
_CUDA_IDS |= {"blockDim": "local_size", "gridDim": "num_groups"}
_QUERIES = (*_CUDA_IDS.values(), "global_id", "global_size", "global_offset")
#: These order one work item's accesses, and make no other wait.
_FENCES = ("mem_fence", "read_mem_fence", "write_mem_fence", "__threadfence", "__threadfence_block")


def _query(node: Node) -> tuple[str, Node | int] | None:
    """What `get_local_id(0)` or `threadIdx.x` asks for, and on which axis."""
    match node:
        case c_ast.FuncCall(name=c_ast.ID(name=name)) if len(arguments(node)) == 1:
            if name.startswith("get_") and name[4:] in _QUERIES:
                return name[4:], arguments(node)[0]
        case c_ast.StructRef(name=c_ast.ID(name=name), field=c_ast.ID(name="x" | "y" | "z")):
            if name in _CUDA_IDS:
                return _CUDA_IDS[name], "xyz".index(node.field.name)
    return None


def _uncast(node: Node) -> Node:
    return node.expr if isinstance(node, c_ast.Cast) else node


def _names_of_ids(body: Node) -> Iterator[tuple[Axis, str]]:
    """The user's names: `int i = get_global_id(0)` gives `i_outer` and `i_inner`."""
    whole: list[tuple[Axis, str]] = []
    for node in (node for node in walk(body) if isinstance(node, c_ast.Decl)):
        asked = [found for part in walk(node.init) if (found := _query(part))]
        axes = {str(getattr(axis, "value", axis)) for _, axis in asked}
        if len(axes) != 1 or (number := axes.pop()) not in ("0", "1", "2"):
            continue
        group, item, words = GROUP_AXES[int(number)], LOCAL_AXES[int(number)], dict(asked).keys()
        if "global_id" in words or {"group_id", "local_id"} <= words:
            whole += [(group, f"{node.name}_outer"), (item, f"{node.name}_inner")]
        elif _query(_uncast(node.init)):
            yield from [(group, node.name)] * ("group_id" in words)
            yield from [(item, node.name)] * ("local_id" in words)
        elif "group_id" in words:
            left = _uncast(getattr(node.init, "left", None))
            is_shifted = _query(left) and node.init.op == "+"
            whole.append((group, node.name if is_shifted else f"{node.name}_outer"))
    yield from whole


class WorkItem(Builtins):
    """Reads the body of a kernel inside a loop for each axis of its launch.

    Attributes:
        tags: The axis of each of those loops.
    """

    tags: dict[str, Axis]
    _launch: Launch
    _ids: dict[Axis, Expr]
    _local: dict[Node, Variable]

    def run(self, kernel: Node, launch: Launch) -> None:
        """Add the statements of one launch."""
        self._launch, self._ids, self._local = launch, {}, {}
        lengths = dict(zip(GROUP_AXES, launch.groups, strict=False))
        lengths |= dict(zip(LOCAL_AXES, map(Const, launch.items or ()), strict=False))
        names = dict(reversed(list(_names_of_ids(kernel.body))))
        with ExitStack() as nest, self.inner_scope():
            for axis in (*reversed(GROUP_AXES), *reversed(LOCAL_AXES)):
                if lengths.get(axis, ONE) != ONE:
                    name = names.get(axis, f"{'group' if axis.is_group else 'item'}_{axis.number}")
                    name = name if launch.items else name.removesuffix("_outer")
                    name = fresh_name(name, set(self.taken))
                    start = self._first_group(kernel.body, axis)
                    stop = simplify(start + lengths[axis])
                    loop = nest.enter_context(self.counting(name, start, stop))
                    self._ids[axis], self.tags[name] = simplify(loop - start), axis
            self.prologue()
            for name in sorted({node.name for node in parameters(kernel)} & assigned(kernel.body)):
                given = self.scope[name]
                self.scope[name] = self.scalar(name, given.ctype)
                self.write(self.scope[name], self.read(given, kernel.decl), kernel.decl)
            self.block(items(kernel.body), Exits(function=True))

    def _first_group(self, body: Node, axis: Axis) -> Expr:
        """After `row = get_group_id(0) + first` the loop is over rows, which is easier to prove."""
        known = {name for name, variable in self.scope.items() if variable.fixed} | {"min", "max"}
        known |= {name for name in self.helpers if self.floored_by(name)}
        for node in (node.init for node in walk(body) if isinstance(node, c_ast.Decl)):
            if isinstance(node, c_ast.BinaryOp) and node.op == "+" and axis.is_group:
                word, asked = _query(_uncast(node.left)) or ("", "")
                is_id = (word, str(getattr(asked, "value", asked))) == (
                    "group_id",
                    str(axis.number),
                )
                if is_id and mentioned(node.right) <= known and not has_effects(node.right):
                    first = self.expression(node.right)
                    if isinstance(first, Value) and is_affine(first.expr, self.facts.integers):
                        return simplify(first.expr)
        return ZERO

    def loop_name(self, name: str) -> str:
        return super().loop_name(fresh_name(name, set(self.taken)) if name in self.tags else name)

    def expression(self, node: Node) -> Any:
        if not (asked := _query(node)):
            return super().expression(node)
        word, axis = asked
        number = axis if isinstance(axis, int) else self.constant_integer(axis)
        if not 0 <= number < 3:
            raise self.unit.error(node, "An axis is 0, 1 or 2.")
        if not word.startswith("global"):
            self._need_groups(node)
        group, item = (self._ids.get(axes[number], ZERO) for axes in (GROUP_AXES, LOCAL_AXES))
        groups = (*self._launch.groups, ONE, ONE)[number]
        size = (*(self._launch.items or ()), 1, 1, 1)[number]
        values = item, group, Const(size), groups, size * group + item, size * groups, ZERO
        dtype = DType.UINT32 if isinstance(axis, int) else DType.UINT64
        return Value(simplify(values[_QUERIES.index(word)]), dtype)

    def _need_groups(self, node: Node) -> None:
        if self._launch.items is None:
            raise self.unit.error(node, "This depends on the work-groups. Give local_size=[...].")

    def call(self, name: str, node: Node) -> Any:
        if name == "get_work_dim":
            return constant(len(self._launch.groups), DType.UINT32)
        if name in BARRIERS:
            self._need_groups(node)
            given = self.counted(node, int(name != "__syncthreads"))
            flags = self.constant_integer(given[0]) if given else LOCAL_FENCE | GLOBAL_FENCE
            spaces = {Space.LOCAL: LOCAL_FENCE, Space.GLOBAL: GLOBAL_FENCE}
            if not (fences := tuple(space for space, flag in spaces.items() if flags & flag)):
                raise self.unit.error(node, "This barrier fences neither local nor global memory.")
            self.separate(Separator("barrier", (), (), "lbarrier", fences), node)
        elif name not in _FENCES:
            return super().call(name, node)
        return constant(0, INT)

    def separate(self, barrier: Separator, node: Node) -> None:
        """Add a barrier."""
        self.built.put(replace(barrier, place=self.unit.place(node)))

    def declare_array(self, name: str, ctype: CType, temporary: bool) -> str:
        name = super().declare_array(name, ctype, temporary)
        self.declared[name].space = Space.PRIVATE if temporary else None
        return name

    def declare(self, node: Node) -> None:
        is_local = LOCAL & {*node.quals}
        if (is_local and isinstance(node, c_ast.Typedef)) or any(
            isinstance(part, c_ast.PtrDecl) and LOCAL & {*part.quals} for part in walk(node.type)
        ):
            message = "A typedef for local memory, or a pointer that is kept there, is not read."
            raise self.unit.error(node, message)
        if not is_local or self.is_pointer(node.type):
            super().declare(node)
        elif node in self._local:
            # However often its declaration is reached, it is one piece of memory.
            self.scope[node.name] = self._local[node]
        else:
            self._declare_local(node)
            self._local[node] = self.scope[node.name]

    def _declare_local(self, node: Node) -> None:
        self._need_groups(node)
        if node.init is not None:
            raise self.unit.error(node, "Local memory cannot have an initializer.")
        if "extern" in node.storage:
            self.shared_by_host(node, self.type_of(node.type))
            return
        self.local(node)
        known, storage = self.scope[node.name].known, self.scope[node.name].storage
        name = known.array if isinstance(known, Pointer) else str(storage)
        self.declared[name].space = Space.LOCAL

    def _global(self, node: Node) -> None:
        scope = self.scope

        def shared() -> None:
            inner, self.scope = self.scope, scope
            self.declare(node)
            self.scope = inner

        if LOCAL & {*node.quals}:
            self._prologue.append(shared)
            return
        if "__constant__" in node.quals:
            node.quals = [*node.quals, "const"]
        super()._global(node)

    def shared_by_host(self, node: Node, ctype: CType) -> None:
        """Local memory whose size is given at the launch."""
        if "extern" in node.storage and any(
            self.declared[name].space is Space.LOCAL for name in self.arguments
        ):
            raise self.unit.error(node, "Two `extern __shared__` arrays overlap, and are not read.")
        self.argument(node.name, ctype)
        entry = self.declared[next(reversed(self.arguments))]
        entry.temporary, entry.space = True, Space.LOCAL

    def write(self, variable: Variable, value: Any, node: Node) -> None:
        """What a variable in local memory holds is for any work item to change."""
        super().write(variable, value, node)
        if variable.storage and self.declared[variable.storage.name].space is Space.LOCAL:
            variable.known = None
