"""Hardware instructions as inline PTX, which NVIDIA's OpenCL takes as CUDA does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TYPE_CHECKING

from xfbench.backends.cfamily.helpers import Helpers
from xfbench.ir.affine import tidy
from xfbench.ir.expr import TRUE, Access, Expr, Select, convert
from xfbench.ir.instructions import INSTRUCTIONS, LOADS, Instruction
from xfbench.ir.types import DType
from xfbench.lowering.emitted import Fill, Match

if TYPE_CHECKING:
    from xfbench.backends.cfamily.scalars import Scalars

#: The compute capability that the text is built for, such as 90. It is 0 on other makers' devices.
CAPABILITY = "XB_CAPABILITY"
_CONSTRAINTS = {DType.FLOAT32: "f", DType.FLOAT64: "d"}


def has_capability(helpers: Helpers, least: int) -> str:
    """The preprocessor's test for a device of this compute capability or a later one."""
    helpers.define(CAPABILITY, helpers.dialect.capability)
    return f"#if {CAPABILITY} >= {least}"


def shared_address(scalars: Scalars, element: Access) -> str:
    """The address of an element in local memory, as the 32 bits that PTX takes."""
    return scalars.helpers.dialect.shared_address.format(scalars.element(element).code)


def asm_macro(helpers: Helpers, name: str, names: Sequence[str], text: str, operands: str) -> str:
    """The name of a macro with the parameters `names`, which is the instruction `text`."""
    name = f"XB_{name.upper().replace('.', '_')}"
    lines = (
        f"#define {name}({', '.join(names)}) \\",
        f'  asm volatile("{text};" \\',
        f"    {operands})",
    )
    helpers.define(name, lines)
    return name


def braces(numbers: Iterator[int], length: int) -> str:
    """A vector of the next `length` operands."""
    return "{" + ",".join(f"%{next(numbers)}" for _ in range(length)) + "}"


def bound(constraint: str, names: Sequence[str]) -> str:
    """The operands `names`, each with this constraint."""
    return ", ".join(f'"{constraint}"({name})' for name in names)


def _issuing(helpers: Helpers, instruction: Instruction) -> str:
    fragments = {"c": instruction.c, "a": instruction.a, "b": instruction.b}
    c, a, b = ([f"{x}{n}" for n in range(f.slots // f.packing)] for x, f in fragments.items())
    numbers = count()
    sums, left, right = (braces(numbers, len(names)) for names in (c, a, b))
    factor = "r" if instruction.rounding else _CONSTRAINTS.get(instruction.a.dtype, "r")
    operands = f": {bound('+' + _CONSTRAINTS[instruction.c.dtype], c)} : {bound(factor, a + b)}"
    text = f"{instruction.ptx} {sums}, {left}, {right}, {sums}"
    return asm_macro(helpers, instruction.name, c + a + b, text, operands)


def _narrowed(value: Expr, dtype: DType) -> Expr:
    if isinstance(value, Select):
        return Select(
            value.condition, *(_narrowed(x, dtype) for x in (value.then, value.otherwise))
        )
    return convert(value, dtype)


def fill_line(scalars: Scalars, instruction: Instruction, fill: Fill, names: Sequence[str]) -> str:
    """The line that declares and loads the registers `names`."""
    helpers, dtype, word = (
        scalars.helpers,
        instruction.a.dtype,
        scalars.helpers.c_type(DType.UINT32),
    )
    values = [tidy(value, scalars.kernel.integers) for value in fill.values]
    if fill.load:
        own, numbers = [f"d{n}" for n in range(len(names))], count()
        text = f"{LOADS[fill.load].ptx} {braces(numbers, len(own))}, [%{next(numbers)}]"
        operands = f': {bound("=r", own)} : "r"(p) : "memory"'
        macro = asm_macro(helpers, fill.load, [*own, "p"], text, operands)
        assert isinstance(values[0], Access)
        listed = ", ".join(names)
        return f"{word} {listed}; {macro}({listed}, {shared_address(scalars, values[0])});"
    if dtype.is_half:
        low, high = (scalars.loose(_narrowed(value, dtype)).code for value in values)
        return f"{word} const {names[0]} = ({word}) ({low}) | ({word}) ({high}) << 16;"
    value = scalars.exact(values[0]).code
    if not instruction.rounding:
        return f"{helpers.c_type(dtype)} const {names[0]} = {value};"
    operands = f': "=r"(d) : "{_CONSTRAINTS[dtype]}"(x)'
    macro = asm_macro(
        helpers, instruction.rounding, "dx", f"{instruction.rounding} %0, %1", operands
    )
    return f"{word} {names[0]}; {macro}({names[0]}, {value});"


def match_lines(scalars: Scalars, match: Match) -> Iterator[str]:
    """A block that loads the fragments of `match`, and issues its instructions."""
    instruction, numbers = INSTRUCTIONS[match.instruction], count()
    reached = scalars.value(tidy(match.reached, scalars.kernel.integers)).code
    yield "{" if match.reached == TRUE else f"if ({reached}) {{"
    for fill in match.fills:
        names = [f"xb_r{next(numbers)}" for _ in range(fill.registers)]
        yield "  " + fill_line(scalars, instruction, fill, names)
    macro = _issuing(scalars.helpers, instruction)
    for issue in match.issues:
        sums = [scalars.element(cell).code for cell in issue.sums]
        yield f"  {macro}({', '.join([*sums, *(f'xb_r{n}' for n in (*issue.a, *issue.b))])});"
    yield "}"
