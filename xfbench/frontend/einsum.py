"""`make_einsum`: a kernel from NumPy's notation for contractions."""

import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import reduce
from operator import mul
from typing import Any

from xfbench import limits
from xfbench.errors import ParseError
from xfbench.frontend.inference.variables import complete
from xfbench.frontend.text.declarations import entries, read_declarations, valid_name
from xfbench.frontend.text.sets import parse_formula
from xfbench.frontend.text.tokens import Source
from xfbench.ir.builder import Builder
from xfbench.ir.expr import Access, Const, Expr, Reduce, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.names import canonical
from xfbench.ir.steps import constructor
from xfbench.ir.traverse import accesses


@constructor
def make_einsum(
    spec: str,
    arg_names: str | Sequence[str] | None = None,
    *,
    dtypes: Mapping[str, Any] | str | None = None,
    sizes: Mapping[str, int | str] | None = None,
    assumptions: str | Sequence[str] | None = None,
    name: str = "einsum",
) -> Kernel:
    """Make a kernel that computes `out` as `numpy.einsum(spec, ...)` does.

    Args:
        spec: Such as `"ik,kj->ij"`. Each letter is a loop, and the loop `i` has the size `Ni`.
        arg_names: The names of the operands. By default they are `a`, `b`, `c` and so on.
        dtypes: Types by name, such as `{"a,b": "float32"}`, or one type for all the operands.
        sizes: For a letter, a number or the name of another size, such as `{"i,j": 35}`.
        assumptions: What is known of the sizes.
        name: The name of the kernel in the OpenCL.
    """
    output, operands, lengths = _read(spec, arg_names, sizes)
    built, term = Builder(valid_name(name, "a kernel")), reduce(mul, operands)
    with ExitStack() as nest:
        for loop in map(str, output.indices):
            nest.enter_context(built.loop(loop, 0, lengths.pop(loop)))
        summed = {loop: (0, length) for loop, length in lengths.items()}
        built.assign(output, built.reduce("sum", summed, term) if summed else term)
    if isinstance(dtypes, str):
        dtypes = {access.name: dtypes for access in accesses(term)}
    assumed = parse_formula(assumptions or "", "assumptions")
    return complete(built, read_declarations(dtypes, None), assumed.conditions, assumed.place)


def einsum_text(spec: object, arg_names: object) -> tuple[str, str]:
    """The domain and the statement that `spec` stands for."""
    output, operands, lengths = _read(spec, arg_names, None)
    summed, term = tuple(n for n in lengths if Var(n) not in output.indices), reduce(mul, operands)
    bounds = " and ".join(f"0 <= {loop} < {length}" for loop, length in lengths.items())
    value = Reduce("sum", summed, (), term) if summed else term
    return (
        f"{{[{', '.join(lengths)}]: {bounds}}}",
        f"{output.name}[{', '.join(map(str, output.indices))}] = {value}",
    )


def _read(
    spec: object, arg_names: object, sizes: object
) -> tuple[Access, list[Expr], dict[str, Expr]]:
    """The result, the operands, and the length of each loop."""
    terms, output = _subscripts(Source.of(spec, "einsum"))
    letters = list(dict.fromkeys(output + "".join(terms)))
    limits.enforce("The depth of a loop nest", len(letters), limits.LOOP_DEPTH)
    lengths = {letter: f"N{letter}" for letter in letters}
    for letter, length in entries(sizes, "sizes", '{"i": 35}'):
        letter = next((key for key in letters if letter == f"N{key}"), letter)
        if letter not in letters:
            raise ParseError(f"sizes= names {letter!r}, which is not an index of the einsum.")
        lengths[letter] = str(length) if type(length) is int else valid_name(length, "a size")
    names = _operand_names(arg_names, len(terms), {*letters, *lengths.values()})
    # An operand may be named like an index, as in `make_einsum("ab,b->a", "a,b")`.
    taken = {*names, *letters, *lengths.values()}
    loops = {letter: fresh_name(letter, taken) if letter in names else letter for letter in letters}
    operands: list[Expr] = [
        Access(name, tuple(Var(loops[letter]) for letter in term))
        for name, term in zip(names, terms, strict=True)
    ]
    stops: dict[str, Expr] = {
        loops[n]: Var(s) if s.isidentifier() else Const(int(s)) for n, s in lengths.items()
    }
    return Access("out", tuple(Var(loops[letter]) for letter in output)), operands, stops


def _subscripts(source: Source) -> tuple[list[str], str]:
    text = canonical(source.text).replace("→", "->").replace("−", "-")
    left, arrow, right = text.partition("->")
    for offset, character in enumerate(left + "  " + right.replace(",", ";")):
        if not (character.isidentifier() or character.isspace() or character == ","):
            hint = " Write out the axes that `...` stands for." if character == "." else ""
            raise source.error(f"An einsum holds letters, commas and one `->`.{hint}", offset)
    terms = [re.sub(r"\s", "", term) for term in left.split(",")]
    limits.enforce("The number of operands", len(terms), limits.EXPRESSION_DEPTH)
    used = "".join(terms)
    once = "".join(sorted(letter for letter in set(used) if used.count(letter) == 1))
    output = re.sub(r"\s", "", right) if arrow else once
    for letter in output:
        if letter not in used or output.count(letter) > 1:
            fault = "is in no operand" if letter not in used else "is named twice"
            raise source.error(f"The output index {letter!r} {fault}.", text.rindex(letter))
    return terms, output


def _operand_names(given: object, count: int, taken: set[str]) -> list[str]:
    if given is None:
        return [fresh_name(chr(ord("a") + number % 26), taken) for number in range(count)]
    listed = given.replace(",", " ").split() if isinstance(given, str) else given
    if not isinstance(listed, list) or len(listed) != count:
        raise ParseError(f"The einsum has {count} operands, but the names are {given!r:.80}.")
    names = [valid_name(name, "an operand") for name in listed]
    if "out" in names:
        raise ParseError("An operand cannot be named 'out': that is the name of the result.")
    return names
