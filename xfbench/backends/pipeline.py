"""The whole way from a kernel to its code, with recent results kept."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from xfbench import limits
from xfbench.analysis.arguments import chosen_sizes
from xfbench.backends.base import Backend, run_passes
from xfbench.backends.registry import backend_named
from xfbench.caching import cached
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel
from xfbench.lowering import lower as lowering
from xfbench.lowering.emit import emit
from xfbench.lowering.emitted import Code, Function, IndexType, Node, walk
from xfbench.lowering.memory import aligning_sizes
from xfbench.lowering.program import Program
from xfbench.lowering.ranges import fits_32_bits
from xfbench.lowering.unroll import unroll

_KEPT = 64


@dataclass(frozen=True)
class _State:
    """A kernel that is equal to another if their programs are, whatever their histories."""

    fingerprint: str
    kernel: Kernel = field(compare=False)

    @staticmethod
    def of(kernel: Kernel) -> _State:
        if not isinstance(kernel, Kernel):
            raise ArgumentError(f"Expected a kernel, not {type(kernel).__name__}.")
        return _State(kernel.fingerprint, kernel)


@cached(_KEPT)
def _program(state: _State) -> Program:
    return lowering.lower(state.kernel)


@cached(_KEPT)
def _emitted(state: _State, widths: tuple[int, ...]) -> tuple[Node, ...]:
    program = _program(state)
    return run_passes([unroll], program.kernel, emit(program, widths))


@cached(_KEPT)
def _body(state: _State, backend: Backend) -> tuple[Node, ...]:
    """The tree that is audited and printed."""
    body = _emitted(state, backend.vector_widths)
    return run_passes(backend.passes, _program(state).kernel, body)


def _aligning(state: _State, backend: Backend) -> dict[str, int]:
    functions = (node for node in walk(_body(state, backend)) if isinstance(node, Function))
    return aligning_sizes(_program(state).kernel, functions)


@cached(_KEPT)
def _variant(
    state: _State, backend: Backend, sizes: tuple[tuple[str, int], ...]
) -> tuple[IndexType, bool]:
    """The index type for these sizes, and whether they align the rows."""
    known = dict(sizes)
    narrow = fits_32_bits(_program(state).kernel, _body(state, backend), known)
    # All or nothing, so that a run over many sizes builds few variants.
    factors = _aligning(state, backend).items()
    aligned = bool(factors) and all(known.get(name, 1) % factor == 0 for name, factor in factors)
    return "int32" if narrow else "int64", aligned


@cached(_KEPT)
def _code(state: _State, backend: Backend, index_type: IndexType, aligned: bool) -> Code:
    factors = _aligning(state, backend) if aligned else {}
    return backend.printer(_program(state), _body(state, backend), index_type, factors)


@limits.timed("Generating code")
def lower(kernel: Kernel) -> Program:
    """What runs where, and in which order."""
    return _program(_State.of(kernel))


@limits.timed("Generating code")
def build(
    kernel: Kernel, sizes: Mapping[str, int] | None = None, backend: str | None = None
) -> Code:
    """The kernel's code. It holds at all sizes, or with `sizes` at least at those.

    Sizes choose only the index type and the alignment that is counted on: the tree is the same.
    """
    state, chosen = _State.of(kernel), backend_named(backend)
    known = {name: int(value) for name, value in (sizes or {}).items() if name in kernel.sizes}
    return _code(state, chosen, *_variant(state, chosen, tuple(known.items())))


def generate(kernel: Kernel, sizes: Mapping[str, int] | None, backend: str | None) -> str:
    """The text of `build`, at sizes that a user gave."""
    _State.of(kernel)
    return build(kernel, chosen_sizes(kernel, sizes), backend).source


def generate_opencl(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> str:
    """The kernel as OpenCL C: the same text on every run.

    It holds at all sizes. With `sizes` it is the text that `run` builds at those: indices have
    32 bits if that is enough, and vectors are accessed whole if the rows are aligned.
    """
    return generate(kernel, sizes, "opencl")


def generate_c(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> str:
    """The kernel as one function in C11 with OpenMP.

    It takes the sizes, the scalars, the arrays and then memory for its global temporaries.
    `sizes` are as for `generate_opencl`.
    """
    return generate(kernel, sizes, "c")


def generate_cuda(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> str:
    """The kernel as CUDA C++, which NVRTC and nvcc compile with no header and no option.

    `sizes` are as for `generate_opencl`.
    """
    return generate(kernel, sizes, "cuda")
