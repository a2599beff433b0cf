"""CUDA C++ that needs no header."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from xfbench.backends.cfamily.dialect import Dialect
from xfbench.backends.cfamily.helpers import Helpers
from xfbench.backends.cfamily.printer import Printer
from xfbench.backends.cfamily.ptx import CAPABILITY
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.backends.cfamily.syntax import ATOM, Text, infix
from xfbench.backends.cuda.atomics import atomic_update
from xfbench.backends.cuda.names import identifiers
from xfbench.backends.cuda.prelude import prelude
from xfbench.backends.cuda.resources import (
    MOST_THREADS,
    Dynamic,
    dynamic_memory,
    long_axes,
)
from xfbench.backends.cuda.vectors import vector_statement
from xfbench.ir.affine import integer_value
from xfbench.ir.arrays import Space
from xfbench.ir.kernel import fresh_name
from xfbench.ir.tags import HARDWARE_AXES, Axis
from xfbench.ir.types import DType
from xfbench.lowering.emitted import Code, For, Function, IndexType, Node
from xfbench.lowering.memory import c_dimensions
from xfbench.lowering.program import Program

#: The parameter that holds the first group of a launch's part.
FIRST_GROUP = {"g.1": "xb_first_y", "g.2": "xb_first_z"}


def _entry(shape: Sequence[int] | None) -> str:
    """The bound keeps the compiler from taking more registers than a whole block can have."""
    threads = MOST_THREADS if shape is None else min(max(math.prod(shape), 1), MOST_THREADS)
    return f'extern "C" __global__ __launch_bounds__({threads})'


def _builtin(helpers: Helpers, name: str, dtype: DType) -> str:
    if name in ("any", "all"):
        return ""  # Complex numbers compare as wholes.
    if name in ("as_float", "as_uint"):
        return "__uint_as_float" if name == "as_float" else "__float_as_uint"
    ours = dtype.is_complex or name in ("add_sat", "sub_sat", "sign")
    return f"xb_{name}" if ours else name


CUDA_CPP = Dialect(
    identifiers=identifiers,
    types={
        **{DType.INT8: "signed char", DType.INT16: "short", DType.INT32: "int"},
        **{DType.UINT8: "unsigned char", DType.UINT16: "unsigned short", DType.UINT32: "unsigned"},
        **{DType.INT64: "long", DType.UINT64: "unsigned long", DType.BOOL: "unsigned char"},
        **{DType.FLOAT32: "float", DType.FLOAT64: "double"},
        **{DType.COMPLEX64: "float2", DType.COMPLEX128: "double2"},
        **{DType.FLOAT16: "unsigned short", DType.BFLOAT16: "unsigned short"},
    },
    extensions={},
    enable="",
    spaces=dict.fromkeys(Space, ""),
    restrict="__restrict__",
    entry=_entry,
    group_id="blockIdx.{}",
    local_id="threadIdx.{}",
    barrier=lambda fences: "__syncthreads();",
    saturating={"+": "add_sat", "-": "sub_sat"},
    uncontracted="",
    opaque_zero="xb_opaque_zero",
    atomic=atomic_update,
    vector=vector_statement,
    shuffle=lambda helpers, dtype, value, lane, size: f"__shfl_sync(~0u, {value}, {lane}, {size})",
    compose=lambda name, parts: f"make_{name}({', '.join(parts)})",
    lane="{}.s[{}]".format,
    vector_type=lambda helpers, dtype, width: f"xb_pack<{helpers.c_type(dtype)}, {width}>",
    builtin=_builtin,
    inline="__device__ inline ",
    capability=(f"#define {CAPABILITY} (__CUDA_ARCH__ / 10)",),
    shared_address="(unsigned) __cvta_generic_to_shared(&{})",
)


@dataclass
class _Scalars(Scalars):
    """`in_parts` has the `long_axes` of the present function."""

    in_parts: Sequence[Axis] = ()

    def _variable(self, name: str, dtype: DType) -> Text:
        if name not in HARDWARE_AXES:
            return super()._variable(name, dtype)
        axis = Axis(name)
        template = CUDA_CPP.group_id if axis.is_group else CUDA_CPP.local_id
        own = Text(template.format("xyz"[axis.number]), ATOM, DType.UINT32)
        if axis not in self.in_parts:
            return own
        return infix("+", Text(FIRST_GROUP[axis], ATOM, dtype), self._cast(own, dtype))


class _Printer(Printer):
    scalars: _Scalars

    def __init__(
        self, program: Program, body: tuple[Node, ...], index: IndexType, factors: Mapping[str, int]
    ) -> None:
        super().__init__(replace(CUDA_CPP, head=self._head), program, body, index, factors)
        self.scalars, self.dynamic = _Scalars(**vars(self.scalars)), Dynamic({}, 0)
        taken = set(self.names.values())
        # A symbol of C's could else be one of its library's, such as `gamma`.
        for function in self.blank.functions():
            if "_kernel" not in (name := self.names[function.name]):
                self.names[function.name] = fresh_name(f"{name.rstrip('_')}_kernel", taken)

    def _head(self, helpers: Helpers) -> list[str]:
        return prelude("\n".join([*helpers.definitions.values(), *self.lines]))

    def function(self, node: Function) -> None:
        self.dynamic = dynamic_memory(self.kernel, node)
        axes = self.scalars.in_parts = long_axes(self.kernel, node)
        if self.dynamic.length:
            self.line(f"// It needs {self.dynamic.length} bytes of dynamic shared memory.")
        for axis in axes:
            name = FIRST_GROUP[axis]
            self.line(f"// {name} is 0, or the first block of this part of a grid past 65,535.")
        super().function(replace(node, parameters=(*node.parameters, *axes)))

    def parameter(self, name: str, alone: bool) -> str:
        if name in FIRST_GROUP:
            return f"{self.index} const {FIRST_GROUP[name]}"
        array = self.kernel.arrays.get(name)
        text = super().parameter(name, alone)
        # `__constant__` is one symbol for all streams, of a fixed size. The read-only cache is not.
        return text.replace(" *", " const *") if array and array.space == Space.CONSTANT else text

    def declarations(self, node: Function) -> Iterator[str]:
        if self.dynamic.length:
            yield "extern __shared__ __align__(128) unsigned char xb_shared[];"
        yield from super().declarations(node)

    def temporary(self, name: str, lanes: Mapping[str, int]) -> str:
        array = self.kernel.arrays[name]
        if array.space != Space.LOCAL:
            return super().temporary(name, {})
        lengths = c_dimensions(array)
        lengths = [max(integer_value(array.strides()[1]) or 1, 1)] if lengths is None else lengths
        c_type, own = self.helpers.c_type(array.dtype), self.names[name]
        shape = "".join(f"[{length}]" for length in lengths)
        if name in self.dynamic.offsets:
            return f"auto &{own} = *({c_type} (*){shape}) &xb_shared[{self.dynamic.offsets[name]}];"
        return f"__shared__ __align__({self.alignments[name]}) {c_type} {own}{shape};"

    def line(self, text: str) -> None:
        for part in text.split("\n"):
            super().line(part)

    def loop(self, node: For) -> None:
        first = len(self.lines) + 1
        super().loop(node)
        if node.mode == "vector":
            self.spans[-1] = first, len(self.lines)


def print_code(
    program: Program, body: tuple[Node, ...], index_type: IndexType, factors: Mapping[str, int]
) -> Code:
    """The CUDA text of `body`, which is the emitted tree of `program`."""
    return _Printer(program, body, index_type, factors).code()
