"""OpenCL C 1.2."""

from collections.abc import Mapping, Sequence

from xfbench.backends.cfamily.dialect import Dialect
from xfbench.backends.cfamily.printer import Printer
from xfbench.backends.cfamily.ptx import CAPABILITY
from xfbench.backends.opencl.atomics import atomic_update
from xfbench.backends.opencl.names import identifiers
from xfbench.backends.opencl.shuffles import shuffle, with_shuffles
from xfbench.backends.opencl.vectors import vector_statement
from xfbench.ir.arrays import Space
from xfbench.ir.types import DType
from xfbench.lowering.emitted import Code, IndexType, Node
from xfbench.lowering.program import Program


def _entry(shape: Sequence[int] | None) -> str:
    if shape is None:
        return "__kernel"
    return f"__kernel __attribute__((reqd_work_group_size({', '.join(map(str, shape))})))"


def _barrier(fences: Sequence[Space]) -> str:
    return f"barrier({' | '.join(f'CLK_{space.upper()}_MEM_FENCE' for space in fences)});"


OPENCL_C = Dialect(
    identifiers=identifiers,
    types={
        **{DType.INT8: "char", DType.INT16: "short", DType.INT32: "int", DType.INT64: "long"},
        **{DType.UINT8: "uchar", DType.UINT16: "ushort", DType.UINT32: "uint"},
        **{DType.UINT64: "ulong", DType.FLOAT32: "float", DType.FLOAT64: "double"},
        **{DType.COMPLEX64: "float2", DType.COMPLEX128: "double2", DType.BOOL: "uchar"},
        **{DType.FLOAT16: "ushort", DType.BFLOAT16: "ushort"},
    },
    extensions={DType.FLOAT64: "cl_khr_fp64"},
    enable="#pragma OPENCL EXTENSION {} : enable",
    spaces={space: "" if space is Space.PRIVATE else f"__{space} " for space in Space},
    restrict="restrict",
    entry=_entry,
    group_id="get_group_id({})",
    local_id="get_local_id({})",
    barrier=_barrier,
    saturating={"+": "add_sat", "-": "sub_sat"},
    uncontracted='_Pragma("OPENCL FP_CONTRACT OFF")',
    opaque_zero="get_global_offset(0)",
    atomic=atomic_update,
    vector=vector_statement,
    shuffle=shuffle,
    with_shuffles=with_shuffles,
    capability=(
        f"#ifndef {CAPABILITY}",
        f"#define {CAPABILITY} 0  // On an NVIDIA GPU, build with its own, as -D{CAPABILITY}=90.",
        "#endif",
    ),
    shared_address="(uint) (size_t) &{}",
    float16={
        DType.FLOAT16: "return vload_half(0, (half const *) &a);",
        **dict.fromkeys(
            (DType.FLOAT32, DType.FLOAT64),
            "ushort h; vstore_half_rte(a, 0, (half *) &h); return h;",
        ),
    },
)


def print_code(
    program: Program,
    body: tuple[Node, ...],
    index_type: IndexType = "int64",
    factors: Mapping[str, int] | None = None,
) -> Code:
    """The OpenCL text of `body`, which is the emitted tree of `program`."""
    return Printer(OPENCL_C, program, body, index_type, factors or {}).code()
