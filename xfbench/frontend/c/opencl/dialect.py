"""The words that OpenCL C and CUDA add to C, and the kernels in a file."""

import re
from collections.abc import Iterator, Mapping, Sequence

from xfbench.errors import ParseError
from xfbench.frontend.c.parsing import Node, Unit
from xfbench.frontend.c.preprocessor import CToken
from xfbench.frontend.c.values import basic_type
from xfbench.ir.types import DType

SCALARS = {
    **{"char": DType.INT8, "short": DType.INT16, "int": DType.INT32, "long": DType.INT64},
    **{"uchar": DType.UINT8, "ushort": DType.UINT16, "uint": DType.UINT32, "ulong": DType.UINT64},
    **{"half": DType.FLOAT16, "float": DType.FLOAT32, "double": DType.FLOAT64},
}
VECTORS = {f"{name}{n}": (dtype, n) for name, dtype in SCALARS.items() for n in (2, 3, 4, 8, 16)}
SCALARS |= {"__half": DType.FLOAT16, "__nv_bfloat16": DType.BFLOAT16}
LOCAL_FENCE, GLOBAL_FENCE = 1, 2
LOCAL = {"__local", "local", "__shared__"}

_KERNEL = {"__kernel", "kernel", "__global__"}
_SPACES = ("global", "local", "constant", "private", "kernel", "read_only", "write_only")
_CUDA = ("__global__", "__device__", "__host__", "__shared__", "__constant__", "__forceinline__")
#: Types that are known only so that their refusal can name them.
_REFUSED = ("event_t", "sampler_t", "image1d_t", "image2d_t", "image3d_t", "dim3")
_MACROS = {
    **{"CLK_LOCAL_MEM_FENCE": LOCAL_FENCE, "CLK_GLOBAL_MEM_FENCE": GLOBAL_FENCE, "cl_khr_fp64": 1},
    **{"MAXFLOAT": "FLT_MAX", "M_PI_F": "3.14159265358979f", "M_E_F": "2.71828182845905f"},
    **{"__OPENCL_VERSION__": 120, "__launch_bounds__(...)": ""},
}
_REQUIRED = re.compile(r"reqd_work_group_size \( ([^;{]*?) \) \) \) [^;{]*?\bvoid (\w+) \(")
#: A function that names the kernels, so that all of them are parsed together.
_ALL = "xb_all_kernels"


def with_macros(defines: object) -> object:
    """`defines`, and what a compiler defines by itself."""
    return {**_MACROS, **(defines or {})} if isinstance(defines, Mapping | None) else defines


class Dialect:
    """A preprocessed file.

    Attributes:
        kernels: The token that names each kernel.
        required: The text of each kernel's `reqd_work_group_size`.
    """

    def __init__(self, tokens: Sequence[CToken]) -> None:
        self.is_cuda = any(token.text == "__global__" for token in tokens)
        self.tokens = list(_with_c_casts(tokens))
        words = _CUDA if self.is_cuda else (*_SPACES, *(f"__{word}" for word in _SPACES))
        own_types = (name for name in SCALARS if basic_type([name]) is None)
        self._words = (*own_types, *VECTORS, *_REFUSED), words
        self.kernels: dict[str, CToken] = {}
        for name, own in Unit(self.tokens, *self._words).functions.items():
            texts = [token.text for token in own]
            if _KERNEL.intersection(texts[: texts.index(name)], words):
                if texts[0] == "template":
                    message = "A template cannot be read. Use macros and defines= instead."
                    raise own[0].source.error(message, own[0].start)
                self.kernels[name] = own[texts.index(name)]
        if not self.kernels:
            raise ParseError("The source holds no `__kernel` or `__global__` function.")
        text = " ".join(token.text for token in tokens)
        self.required = {name: sizes.replace("/", "//") for sizes, name in _REQUIRED.findall(text)}

    def parse(self, names: Sequence[str]) -> tuple[Unit, list[Node]]:
        """These kernels, with all that they need."""
        texts = f"void {_ALL} ( ) {{ {' ; '.join(names)} ; }}".split()
        unit = Unit(
            [*self.tokens, *(self.tokens[-1]._replace(text=t) for t in texts)], *self._words
        )
        unit.parse(_ALL)
        defined = {node.decl.name: node for node in unit.needed if hasattr(node, "decl")}
        return unit, [defined[name] for name in names]


def _with_c_casts(tokens: Sequence[CToken]) -> Iterator[CToken]:
    """`reinterpret_cast<T>(x)` and `static_cast<T>(x)` as `((T)(x))`."""
    depth, in_type, ends = 0, False, list[int]()
    for token in tokens:
        text = token.text
        depth += (text == "(") - (text == ")")
        if text in ("reinterpret_cast", "static_cast"):
            in_type, text = True, "("
            ends.append(depth)
        elif in_type and text in ("<", ">"):
            in_type, text = text == "<", "(" if text == "<" else ")"
        elif text == ")" and ends[-1:] == [depth]:
            ends.pop()
            yield token
        yield token._replace(text=text)
