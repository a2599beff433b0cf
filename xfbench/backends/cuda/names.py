"""The names that C++, CUDA and the headers that nvcc includes keep for themselves."""

import re
from collections.abc import Iterable

from xfbench.backends.cfamily.names import allowed_names
from xfbench.ir.operators import FUNCTIONS

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept
    const consteval constexpr constinit const_cast continue co_await co_return co_yield decltype
    default defined delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long main mutable namespace new noexcept not not_eq nullptr operator
    or or_eq private protected public register reinterpret_cast requires restrict return short
    signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile while xor
    xor_eq
"""
_BUILTINS = """
    threadIdx blockIdx blockDim gridDim warpSize dim3 float2 double2 make_float2 make_double2 fabs
    fmin fmax pow memcpy assert offsetof alloca errno linux unix stdin stdout stderr
    math_errhandling NAN INFINITY MAXFLOAT NULL EOF BUFSIZ NFDBITS NZERO WUNTRACED WSTOPPED
    WCONTINUED WEXITED WNOHANG WNOWAIT L_tmpnam L_ctermid L_cuserid P_tmpdir
"""
_WORDS = frozenset([*_KEYWORDS.split(), *_BUILTINS.split(), *FUNCTIONS])
_PATTERN = re.compile(
    r"_|xb_|XB_|cuda[A-Z]|atomic[A-Z]|.*_t$|SNAN|CUDA|NV_|M_[A-Z0-9]|[A-Z]{2,}_[A-Z0-9]{2}|NL_"
)


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A distinct identifier for each name: the name itself wherever CUDA allows it."""
    return allowed_names(names, _WORDS, _PATTERN)
