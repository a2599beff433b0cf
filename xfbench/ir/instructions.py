"""Hardware instructions as data: what each computes, and which lane holds which element.

The proof trusts these descriptions, and has no code for any one of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Cast, Expr, Var
from xfbench.ir.types import DType

#: The work items that run an instruction together. They are neighbours, counted with `l.0` fastest.
LANES = 32
#: A lane, and the number of an element among those that it holds, in the order of the registers.
LANE, SLOT = Var("lane"), Var("slot")


@dataclass(frozen=True)
class Fragment:
    """A small matrix that is spread over the lanes, with `slots` elements in each.

    Attributes:
        axes: The names of its two indices.
        place: Those indices, in terms of `LANE` and `SLOT`.
    """

    dtype: DType
    axes: tuple[str, str]
    slots: int
    place: tuple[Expr, Expr]

    def element(self, lane: int, slot: int) -> tuple[int, int]:
        """The indices of what a lane holds in a slot."""
        first, second = (evaluate(index, {"lane": lane, "slot": slot}) for index in self.place)
        return first, second

    @cached_property
    def holders(self) -> dict[tuple[int, int], tuple[int, int]]:
        """The lane and slot of each element."""
        every = ((lane, slot) for lane in range(LANES) for slot in range(self.slots))
        return {self.element(*holder): holder for holder in every}

    @property
    def packing(self) -> int:
        """The elements in one register."""
        return max(4 // self.dtype.itemsize, 1)


@dataclass(frozen=True)
class Instruction:
    """`c[m,n] += a[m,k]*b[k,n]` over the `extents`, in the type of `c` and in any order of `k`.

    Attributes:
        name: The tag that asks for it.
        ptx: Its spelling. The operands are `c`, `a`, `b` and `c` again.
        capability: The least compute capability of the devices that have it.
        wide: The spelling, for so many columns, with which four warps share `b` in local memory.
        rounding: The PTX that rounds each element of `a` and `b` first, if any.
        lossy: What the verdict says of that, and `precision` the bits that are kept.
    """

    name: str
    a: Fragment
    b: Fragment
    c: Fragment
    ptx: str
    capability: int
    wide: str = ""
    rounding: str = ""
    lossy: str = ""
    precision: int | None = None

    @cached_property
    def extents(self) -> Mapping[str, int]:
        """The lengths of `m`, `n` and `k`."""
        (m, n), (_, k) = max(self.c.holders), max(self.a.holders)
        return {"m": m + 1, "n": n + 1, "k": k + 1}

    def takes(self, factors: Iterable[str], total: str) -> bool:
        """Whether it forms a sum in the type `total` of products of the types `factors`."""
        return self.c.dtype == total and (self.a.dtype == total or {*factors} == {self.a.dtype})


@dataclass(frozen=True)
class Load:
    """`d[source,offset] = p[offset]`, where `p` is the address that the lane `source` gives.

    That is of `run` neighbouring elements in local memory, and a multiple of their size. The type
    of `d` stands for any that is as wide.
    """

    name: str
    d: Fragment
    run: int
    ptx: str
    capability: int


def narrowest(factor: Expr) -> Expr:
    """A factor without the conversions that only widen a float."""
    if isinstance(factor, Cast) and factor.operand.dtype.is_float:
        return narrowest(factor.operand) if factor.dtype.holds(factor.operand.dtype) else factor
    return factor


_ROW, _COLUMN = LANE // 4, LANE % 4
_PAIR = 2 * _COLUMN + SLOT % 2


def _sums(dtype: DType, m: int = 16) -> Fragment:
    return Fragment(dtype, ("m", "n"), m // 4, (8 * (SLOT // 2) + _ROW, _PAIR))


def _of_halves(short: str, dtype: DType) -> Instruction:
    a = Fragment(dtype, ("m", "k"), 8, (8 * (SLOT // 2 % 2) + _ROW, 8 * (SLOT // 4) + _PAIR))
    b = Fragment(dtype, ("k", "n"), 4, (8 * (SLOT // 2) + _PAIR, _ROW))
    ptx = f"mma.sync.aligned.m16n8k16.row.col.f32.{short}.{short}.f32"
    wide = f"wgmma.mma_async.sync.aligned.m64n{{}}k16.f32.{short}.{short}"
    return Instruction(f"mma.m16n8k16.{short}", a, b, _sums(DType.FLOAT32), ptx, 80, wide)


def _unpacked(dtype: DType, m: int, k: int) -> tuple[Fragment, Fragment, Fragment]:
    rows = m // 8
    place = 8 * (SLOT % rows) + _ROW, 4 * (SLOT // rows) + _COLUMN
    b = Fragment(dtype, ("k", "n"), k // 4, (4 * SLOT + _COLUMN, _ROW))
    return Fragment(dtype, ("m", "k"), m * k // LANES, place), b, _sums(dtype, m)


def _of_doubles(m: int, k: int, capability: int) -> Instruction:
    ptx = f"mma.sync.aligned.m{m}n8k{k}.row.col.f64.f64.f64.f64"
    return Instruction(f"mma.m{m}n8k{k}.f64", *_unpacked(DType.FLOAT64, m, k), ptx, capability)


_TF32 = Instruction(
    "mma.m16n8k8.tf32",
    *_unpacked(DType.FLOAT32, 16, 8),
    ptx="mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32",
    capability=80,
    rounding="cvt.rna.tf32.f32",
    lossy="TF32 may round each factor from 24 bits to 11",
    precision=11,
)


def _matrices(count: int, transposed: bool) -> Load:
    """`count` matrices of 8 by 8, each into one register. A lane gives the address of a row."""
    row, column = (_PAIR, _ROW) if transposed else (_ROW, _PAIR)
    d = Fragment(DType.FLOAT16, ("source", "offset"), 2 * count, (8 * (SLOT // 2) + row, column))
    form = f"x{count}" + ".trans" * transposed
    return Load(f"ldmatrix.{form}", d, 8, f"ldmatrix.sync.aligned.m8n8.{form}.shared.b16", 75)


#: By name. Of those for one type, the first is on the most devices.
INSTRUCTIONS = {
    each.name: each
    for each in (
        _of_halves("f16", DType.FLOAT16),
        _of_halves("bf16", DType.BFLOAT16),
        _TF32,
        _of_doubles(8, 4, 80),
        *(_of_doubles(16, k, 90) for k in (4, 8, 16)),
    )
}
#: By name, the widest first.
LOADS = {each.name: each for each in (_matrices(n, t) for n in (4, 2) for t in (False, True))}
