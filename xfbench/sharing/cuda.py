"""A kernel as a `.cu` file: its functions, and a host function that launches them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from xfbench import backends
from xfbench.backends.cfamily.helpers import Helpers
from xfbench.backends.cfamily.printer import wrapped
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.backends.cuda.dialect import CUDA_CPP, FIRST_GROUP
from xfbench.backends.cuda.resources import ALIGNMENT, dynamic_memory, long_axes
from xfbench.backends.cuda.wide import WIDE
from xfbench.backends.fit import buffers_of
from xfbench.backends.layout import alignments
from xfbench.ir.expr import Expr
from xfbench.ir.traverse import accesses
from xfbench.ir.types import DType
from xfbench.lowering.emitted import Code, For, Function, Node
from xfbench.sharing import launcher
from xfbench.sharing.opencl import comment, description
from xfbench.sharing.session import Session

_LAUNCH = """\
struct xb_shape { long x, y, z; };

// Skips an empty grid, and launches in parts one that is too long on y or z.
template <class Launch> cudaError_t xb_launch(xb_shape groups, xb_shape items, Launch launch)
{
  if (groups.x < 1 || items.x < 1 || items.y < 1 || items.z < 1) return cudaSuccess;
  if (groups.x > 2147483647 || items.x > 1024 || items.y > 1024 || items.z > 1024)
    return cudaErrorInvalidConfiguration;
  for (long z = 0; z < groups.z; z += 65535) {
    for (long y = 0; y < groups.y; y += 65535) {
      dim3 const grid(groups.x, min(groups.y - y, 65535L), min(groups.z - z, 65535L));
      launch(grid, dim3(items.x, items.y, items.z), y, z);
      if (cudaError_t const status = cudaGetLastError()) return status;
    }
  }
  return cudaSuccess;
}
"""


def cuda_texts(session: Session, target: Path, with_launcher: bool) -> dict[Path, str]:
    """The CUDA for all sizes, and perhaps its launcher, each with its file."""
    code = backends.build(session.kernel, None, "cuda")
    host = _Host(code)
    usage = [
        "",
        f"{host.name}, at the end, puts the launches on a stream and does not wait for them. It "
        "takes pointers to device memory. An array that is written must not overlap any other.",
        "Build it with `nvcc -O3 -arch=native -c`.",
    ]
    if WIDE in code.source:
        usage.append("On Hopper, `-gencode arch=compute_90a,code=sm_90a` gives the faster wgmma.")
    heading = comment([*description(session.kernel, code, "cuda"), *usage])
    texts = {target: f"{heading}\n{code.source}\n{host.text()}"}
    if with_launcher:
        texts |= launcher.beside(target, code, session.kernel_sizes(), "cuda")
    return texts


class _Host:
    """Prints the host function. It computes in 64 bits, and assumes nothing of the sizes."""

    def __init__(self, code: Code) -> None:
        self.code, self.kernel, self.names = code, code.program.kernel, code.names
        self.helpers = Helpers(replace(CUDA_CPP, inline="inline "))
        self.scalars = Scalars(self.kernel, code.names, DType.INT64, self.helpers, {}, {})
        (self.name,) = CUDA_CPP.identifiers([f"launch_{self.kernel.name}"]).values()
        arrays = buffers_of(code).values()
        self.arguments = [array for array in arrays if not array.temporary]
        self.temporaries = [array for array in arrays if array.temporary]

    def text(self) -> str:
        body = [*self._checks(), *self._allocations(), *self._nodes(self.code.body)]
        for array in self.temporaries:
            own = self.names[array.name]
            body.append(f"if ({own}) cudaFreeAsync({own}, xb_stream);")
        lines = [
            *("#ifndef __CUDACC_RTC__", "namespace xb_host {", ""),
            *self.helpers.definitions.values(),
            _LAUNCH,
            *wrapped(f'extern "C" cudaError_t {self.name}(', list(self._parameters())),
            *("{", *(f"  {line}" for line in body), "  return xb_status;", "}", ""),
            *("}  // namespace xb_host", "#endif", ""),
        ]
        return "\n".join(lines)

    def _number(self, expr: Expr) -> str:
        return self.scalars.value(expr).code

    def _parameters(self) -> Iterator[str]:
        c_type, names = self.helpers.c_type, self.names
        yield from (f"long {names[size]}" for size in self.kernel.sizes)
        yield from (f"{c_type(t.arithmetic)} {names[n]}" for n, t in self.kernel.scalars.items())
        for array in self.arguments:
            yield f"{c_type(array.dtype)}{' const' * (not array.is_output)} *{names[array.name]}"
        yield "cudaStream_t xb_stream"

    def _checks(self) -> Iterator[str]:
        facts = (c.expr for c in self.kernel.assumptions if not accesses(c.expr))
        wrong = [f"!({self._number(fact)})" for fact in facts]
        wanted = alignments(self.code, ALIGNMENT)
        for array in self.arguments:
            if wanted[array.name] > array.dtype.itemsize:
                wrong.append(f"(unsigned long) {self.names[array.name]} % {wanted[array.name]}")
        yield from (f"if ({condition}) return cudaErrorInvalidValue;" for condition in wrong)
        yield "cudaError_t xb_status = cudaSuccess;"

    def _allocations(self) -> Iterator[str]:
        for array in self.temporaries:
            own, length = self.names[array.name], self.scalars.exact(array.strides()[1]).code
            yield f"{self.helpers.c_type(array.dtype)} *{own} = nullptr;"
            size = f"max({length}, 1L) * sizeof *{own}"
            yield f"if (!xb_status) xb_status = cudaMallocAsync(&{own}, {size}, xb_stream);"

    def _nodes(self, body: Iterable[Node]) -> Iterator[str]:
        for node in body:
            if isinstance(node, Function):
                yield from self._launch(node)
            elif isinstance(node, For):
                own, first = self.names[node.loop], self._number(node.lower)
                going = f"!xb_status && {own} <= ({self._number(node.upper)})"
                yield f"for (long {own} = {first}; {going}; {own} += {node.step}) {{"
                yield from (f"  {line}" for line in self._nodes(node.body))
                yield "}"

    def _launch(self, function: Function) -> Iterator[str]:
        symbol, shared = self.names[function.name], dynamic_memory(self.kernel, function).length
        if shared:
            allow = f"::{symbol}, cudaFuncAttributeMaxDynamicSharedMemorySize, {shared}"
            yield f"if (!xb_status) xb_status = cudaFuncSetAttribute({allow});"
        groups, items = (
            ", ".join([*map(self._number, part), "1", "1"][:3]) for part in function.shape()
        )
        firsts = [FIRST_GROUP[axis] for axis in long_axes(self.kernel, function)]
        values = ", ".join([*(self.names[name] for name in function.parameters), *firsts])
        taken = ", ".join(
            f"long {name}" if name in firsts else "long" for name in FIRST_GROUP.values()
        )
        yield f"if (!xb_status) xb_status = xb_launch({{{groups}}}, {{{items}}},"
        yield f"    [&](dim3 xb_grid, dim3 xb_block, {taken}) {{"
        yield f"  ::{symbol}<<<xb_grid, xb_block, {shared}, xb_stream>>>({values});"
        yield "});"
