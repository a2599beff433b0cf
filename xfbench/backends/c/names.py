"""The names that C and its headers keep for themselves."""

import re
from collections.abc import Iterable

from xfbench.backends.cfamily.names import allowed_names
from xfbench.ir.operators import FUNCTIONS

_KEYWORDS = """
    auto break case char const continue default do double else enum extern float for goto if inline
    int long register restrict return short signed sizeof static struct switch typedef union
    unsigned void volatile while asm typeof bool true false alignas alignof constexpr nullptr
    static_assert thread_local complex imaginary main defined linux unix i386
"""
#: An exported header may be read as C++.
_OTHERS = """
    and or not xor catch class delete explicit friend mutable namespace new operator private
    protected public template this throw try typename using virtual
    NAN INFINITY NULL NDEBUG MAXFLOAT HUGE DOMAIN SING OVERFLOW UNDERFLOW TLOSS PLOSS X_TLOSS
    BYTE_ORDER BIG_ENDIAN LITTLE_ENDIAN PDP_ENDIAN NFDBITS FD_SETSIZE NZERO
    assert errno math_errhandling CMPLX CMPLXF CMPLXL malloc free abort
"""
MATH = [*FUNCTIONS, "fabs", "fmin", "fmax", "pow", "creal", "cimag"]
_WORDS = frozenset([*_KEYWORDS.split(), *_OTHERS.split(), *MATH, *(f"{n}f" for n in MATH)])
_PATTERN = re.compile(
    r"_|xb_|.*_t$|M_[A-Z0-9]|(FP|HUGE|MATH|EXIT)_|W(NOHANG|UNTRACED|STOPPED|EXITED|NOWAIT)$"
    r"|[A-Z0-9_]+_(MAX|MIN|BIT|WIDTH)$"
)
#: A variable may hide one of the library's functions, but a function may not be called as one.
_LIBRARY = re.compile(
    r"(c?(abs|a?(sin|cos|tan)h?|exp|log|pow|sqrt)|carg|cproj|conj|l?l?(round|rint|div|abs)|[jy][01n]"
    r"|f(add|sub|mul|div|dim|inite)|d(add|sub|mul|div|rem)|gamma|exp10|sincos|nan|modf|frexp|ldexp"
    r"|i?logb|scalbl?n?|remainder|remquo|nearbyint|next\w+|significand)[fl]?$"
    r"|(s?rand(om)?|qsort|bsearch|exit|system|select|r?index|signbit|[cv]alloc|realloc|alloca"
    r"|is(finite|normal)|mem(set|cpy|move|cmp)|str(len|cpy|cmp|cat)|ato[fil]|printf|puts|getenv)$"
)


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A distinct identifier for each name: the name itself wherever C allows it."""
    return allowed_names(names, _WORDS, _PATTERN)


def function_name(name: str) -> str:
    """The identifier of the function for a kernel of this name."""
    text = identifiers([name])[name]
    return f"{text}_" if _LIBRARY.match(text) else text
