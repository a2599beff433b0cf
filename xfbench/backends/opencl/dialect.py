"""OpenCL C 1.2.

What the generated code relies on, by section of the OpenCL C 3.0 specification:

- Synchronization Functions. A whole group must come to a barrier, in each iteration. It orders only
  the address spaces that it names, and only within the group. So such loops have the same bounds
  for the whole group, a barrier names the spaces of the arrays at stake, and a new launch starts
  where groups depend on each other.
- Alignment of Types; Vector Data Load and Store Functions. A vector in memory is aligned to its
  size, and one of 3 takes the room of 4. `vloadn` and `vstoren` need only the element's alignment.
  So a cast to a vector pointer needs an offset that is a known multiple of the width, and is never
  made for 3.
- Specifying Attributes of Variables. `aligned` holds up to a limit of the compiler. It is put on
  local and private arrays that vectors touch, and trusted up to 128 bytes.
- Aliasing Rules. A vector counts as an array of its elements, so one array is accessed as both.
- Usual Arithmetic Conversions; Explicit Casts. Scalars are promoted as in C, and vectors are not. A
  scalar may not outrank the vector that it meets, and vectors cannot be cast. So an operand is cast
  where C would take another type, 8- and 16-bit results are cut back before they are compared or
  divided, and vectors use `convert_`.
- Relational Operators; Ternary Selection Operator. On vectors true is -1, and `?:` evaluates both
  sides. So comparisons and choices go a lane at a time.
- Arithmetic Operators. An integer quotient that does not exist is unspecified, and signed overflow
  is undefined as in C99. So divisors are tested for 0 and -1, and signed data that may overflow is
  added and multiplied as unsigned.
- Shift Operators. The count is taken modulo the width, so one that may be out of range is tested.
- Math Functions. `fmin` and `fmax` skip a NaN, and serve as `min` and `max`. `fmod` rounds its
  quotient towards zero, so `%` corrects the sign.
- Restrictions. A parameter cannot be `bool` or `size_t`, and arrays have constant lengths. So truth
  values are passed as `uchar` and sizes as `int` or `long`, and an empty array gets one element.
- `__local`. Local variables stand at the kernel's outermost scope, with no initial value. The proof
  refutes a read before a write.
- Keywords; Reserved Data Types. Many plain words are taken. Those are renamed, as are the names of
  built-in functions and macros.
- 64-bit Atomics, in the extension specification. Only the base extension is needed, with
  `atom_add`, `atom_sub` and `atom_cmpxchg`. Other 64-bit updates, and all on floats, loop on
  compare-and-swap of the bits, which ends for NaN too.
"""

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
