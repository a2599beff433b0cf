"""What the arguments of `make_kernel` declare about names, checked and put in one place."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from xfbench import limits
from xfbench.errors import ParseError
from xfbench.frontend.text.syntax import LIST, Parser, within_limits
from xfbench.frontend.text.tokens import Source
from xfbench.ir.arrays import Layout, Space, StorageAxis
from xfbench.ir.expr import Binary, Call, Const, Expr, RuleCall, Unary, Var
from xfbench.ir.names import canonical
from xfbench.ir.traverse import map_children, variable_names
from xfbench.ir.types import DType, parse_dtype


@dataclass
class Declaration:
    """All that is said of one name outside the statements. None leaves it to be inferred."""

    dtype: DType | None = None
    shape: tuple[Expr | None, ...] | None = None
    temporary: bool = False
    space: Space | None = None
    order: str | None = None
    is_array: bool = False
    #: The length of a vector type, whose components lie along a last axis.
    lanes: int = 0


@dataclass
class Declarations:
    """The declaration of each name. If `lenient`, a name may be declared and never used."""

    names: dict[str, Declaration] = field(default_factory=dict)
    order: str = "C"
    lenient: bool = False
    #: Whether conditions count for inferred shapes even if `lenient`. In loopy they do not.
    guarded: bool = False
    #: Whether types are inferred by loopy's rules, and computed by C's.
    c_arithmetic: bool = False
    #: By those rules, the type of a loop or size.
    index: DType = DType.INT32

    def __getitem__(self, name: str) -> Declaration:
        return self.names.get(name) or Declaration()

    @property
    def types(self) -> dict[str, DType]:
        """The types that are declared."""
        return {name: entry.dtype for name, entry in self.names.items() if entry.dtype}

    def declare(self, name: str) -> Declaration:
        """The declaration of `name`, to be filled in."""
        return self.names.setdefault(name, Declaration())

    def layout(self, name: str, rank: int) -> Layout | None:
        """The layout of an array, or None for C order."""
        order = self[name].order or ("C" if self[name].temporary else self.order)
        rows = Layout.row_major(rank)
        if lanes := self[name].lanes:
            axes, outer = [*rows.axes[:-1], StorageAxis(rank - 1, vector=True)], rows.order[:-1]
            outer = outer[::-1] if order == "F" else outer
            # A vector of three takes the room of four.
            for axis in outer[-1:] if lanes == 3 else ():
                axes[axis] = StorageAxis(axis, align=4)
            return Layout(tuple(axes), (*outer, rank - 1))
        return Layout(rows.axes, rows.order[::-1]) if order == "F" and rank > 1 else None

    @property
    def sizes(self) -> list[str]:
        """The names that shapes mention."""
        return variable_names(
            *(e for d in self.names.values() for e in d.shape or () if e is not None)
        )


def valid_name(value: object, what: str) -> str:
    """`value`, which must be an identifier."""
    name = canonical(value).strip() if isinstance(value, str) else ""
    if not name.isidentifier() or len(name) > limits.NAME_CHARACTERS:
        raise ParseError(f"{value!r:.80} is not a valid name for {what}.")
    return name


def entries(mapping: object, what: str, example: str) -> Iterator[tuple[str, Any]]:
    """The items of a dictionary whose keys may each hold several names."""
    if not isinstance(mapping, dict | None):
        raise ParseError(f"{what}= takes a dictionary such as {example}, not {mapping!r:.80}.")
    for key, value in (mapping or {}).items():
        for name in key.replace(",", " ").split():
            yield valid_name(name, f"a key of {what}="), value


def read_declarations(dtypes: object, shapes: object) -> Declarations:
    """The declarations that `dtypes=` and `shapes=` make."""
    found = Declarations()
    for name, dtype in entries(dtypes, "dtypes", '{"a,b": "float32"}'):
        if isinstance(dtype, str) and (vector := re.fullmatch(r"(\w+\d)x(2|3|4|8|16)", dtype)):
            dtype, found.declare(name).lanes = vector[1], int(vector[2])
        found.declare(name).dtype = None if dtype is None else parse_dtype(dtype)
    for name, shape in entries(shapes, "shapes", '{"a": "n, m"}'):
        found.declare(name).shape = None if shape is None else _shape(name, shape)
    return found


def _shape(name: str, given: object) -> tuple[Expr | None, ...]:
    """A shape from `"n, m + 1"`, `("n", 4)` or `4`. None in a list leaves that axis open."""
    found: list[Expr | None] = []
    for item in given if isinstance(given, list) else [given]:
        if item is None:
            found.append(None)
            continue
        source = Source.of(str(item) if type(item) is int else item, f"shape of {name!r}")
        parser = Parser(source, [token for token in source.tokens() if token.kind != "newline"])
        while parser.peek().kind != "end":
            start, value = parser.peek(), parser.whole()
            listed = value.args if isinstance(value, RuleCall) and value.name == LIST else [value]
            try:
                found += map(extent, listed)
            except ParseError as error:
                raise parser.error(str(error), start) from None
            if not parser.take(","):
                parser.finish()
    return tuple(found)


def extent(raw: Expr) -> Expr:
    """A raw expression as the length of an axis."""
    if isinstance(raw, Const) and type(raw.value) is int and raw.value < 0:
        raise ParseError(f"An axis cannot have the length {raw}.")
    return _integer(raw)


def _integer(raw: Expr) -> Expr:
    match raw:
        case Var() | Unary("-") | Binary("+" | "-" | "*" | "//" | "%"):
            return map_children(raw, _integer)
        case Const(value) if type(value) is int:
            return raw
        case Binary("**", base, Const(2)):
            return within_limits((root := _integer(base)) * root)
        case RuleCall("min" | "max" as function, (a, b)):
            return Call(function, (_integer(a), _integer(b)))
    raise ParseError(f"A shape is made of whole numbers, sizes and + - * // %, not `{raw}`.")
