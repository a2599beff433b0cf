"""Conversions of whole vectors between float32 and the 16-bit floats."""

from xfbench.backends.cfamily.helpers import Helpers
from xfbench.backends.cfamily.ptx import has_capability
from xfbench.ir.types import DType

#: The bodies, from one type to another, for `#` lanes.
CONVERSIONS = {
    (DType.FLOAT16, DType.FLOAT32): "return vload_half#(0, (half const *) &a);",
    (DType.FLOAT32, DType.FLOAT16): "ushort# h; vstore_half#_rte(a, 0, (half *) &h); return h;",
    (DType.BFLOAT16, DType.FLOAT32): "return as_float#(convert_uint#(a) << 16);",
    (DType.FLOAT32, DType.BFLOAT16): "uint# b = as_uint#(a); return convert_ushort#("
    "select((b + 0x7fff + (b >> 16 & 1)) >> 16, (uint#) 0x7fc0, a != a));",
}
#: In PTX, between two floats and the word that holds both.
_PAIRS = {
    (DType.FLOAT16, DType.FLOAT32): "{{.reg .b16 l, h; mov.b32 {{l, h}}, {word};"
    " cvt.f32.f16 {low}, l; cvt.f32.f16 {high}, h;}}",
    (DType.FLOAT32, DType.FLOAT16): "cvt.rn.f16x2.f32 {word}, {high}, {low};",
    (DType.BFLOAT16, DType.FLOAT32): "{{.reg .b32 l, h; shl.b32 l, {word}, 16;"
    " and.b32 h, {word}, 0xffff0000; mov.b32 {low}, l; mov.b32 {high}, h;}}",
    (DType.FLOAT32, DType.BFLOAT16): "cvt.rn.bf16x2.f32 {word}, {high}, {low};",
}


def conversion(source: DType, dtype: DType, width: int, helpers: Helpers) -> str:
    """The name of one of `CONVERSIONS`. It is defined if need be."""
    name = f"xb_{source}_to_{dtype}x{width}"
    head = f"{helpers.vector_type(dtype, width)} {name}({helpers.vector_type(source, width)} a)"
    lines = [f"{head} {{ {CONVERSIONS[source, dtype].replace('#', str(width))} }}"]
    if width % 2 == 0:
        body = (f"  {line}" for line in _in_ptx(source, dtype, width))
        lines = [has_capability(helpers, 80), f"{head} {{", *body, "}", "#else", *lines, "#endif"]
    helpers.define(name, lines)
    return name


def _in_ptx(source: DType, dtype: DType, width: int) -> list[str]:
    """One statement takes all lanes, in words. Else LLVM splits a load into one for each lane."""
    pairs, rounds = width // 2, dtype.is_half
    words, floats = [f"w{n}" for n in range(pairs)], [f"f{n}" for n in range(width)]
    packed = f"uint{pairs if pairs > 1 else ''}"
    first_word, first_float = (0, pairs) if rounds else (width, 0)
    texts = (
        _PAIRS[source, dtype].format(
            word=f"%{first_word + n}",
            low=f"%{first_float + 2 * n}",
            high=f"%{first_float + 2 * n + 1}",
        )
        for n in range(pairs)
    )
    if rounds:
        start = f"uint {', '.join(words)};"
        outputs, inputs = (f'"=r"({w})' for w in words), (f'"f"(a.s{n:x})' for n in range(width))
        result = f"as_ushort{width}(({packed}) ({', '.join(words)}))"
    else:
        start = f"{packed} w = as_{packed}(a); float {', '.join(floats)};"
        parts = [f"w.s{n}" for n in range(pairs)] if pairs > 1 else ["w"]
        outputs, inputs = (f'"=f"({f})' for f in floats), (f'"r"({part})' for part in parts)
        result = f"(float{width}) ({', '.join(floats)})"
    operands = f"  : {', '.join(outputs)} : {', '.join(inputs)});"
    return [start, "asm(", *(f'  "{text}"' for text in texts), operands, f"return {result};"]
