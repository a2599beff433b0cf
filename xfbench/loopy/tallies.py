"""The results of `loopy.statistics`: counts in terms of the sizes, by the kind of thing counted."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import reduce
from operator import add, mul
from typing import Any, TypeVar

from xfbench.errors import ArgumentError
from xfbench.frontend.text.syntax import Parser
from xfbench.frontend.text.tokens import Source
from xfbench.ir.affine import integer_value, monomials, simplify
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import ONE, ZERO, Expr
from xfbench.ir.traverse import free_variables
from xfbench.loopy.declarations import NumpyType
from xfbench.loopy.expressions import text_of
from xfbench.poly.counting import count_points
from xfbench.poly.relations import Points
from xfbench.poly.sets import at_sizes, parameters_of


class CountGranularity(enum.StrEnum):
    """For whom a thing is counted once."""

    WORKITEM = "workitem"
    SUBGROUP = "subgroup"
    WORKGROUP = "workgroup"


@dataclass(frozen=True)
class Count:
    """A sum of terms, each a factor times the number of points of a set."""

    terms: tuple[tuple[Expr, Points], ...] = ()

    def eval_with_dict(self, params: Mapping[str, int] | None = None) -> int:
        """The exact count at these sizes."""
        sizes = {name: int(value) for name, value in (params or {}).items()}
        for factor, points in self.terms:
            for name in sorted({*free_variables(factor), *parameters_of(points)} - sizes.keys()):
                raise ArgumentError(f"This count needs a value for {name!r}.")
        return sum(evaluate(f, sizes) * count_points(at_sizes(p, sizes)) for f, p in self.terms)

    def __add__(self, other: Count | int) -> Count:
        if not isinstance(other, Count):
            return self if other == 0 else NotImplemented
        factors = dict[Points, Expr]()
        for factor, points in (*self.terms, *other.terms):
            factors[points] = simplify(factors.get(points, ZERO) + factor)
        return Count(tuple((factor, points) for points, factor in factors.items()))

    def __mul__(self, number: int | Expr) -> Count:
        return Count(tuple((simplify(factor * number), points) for factor, points in self.terms))

    __radd__, __rmul__ = __add__, __mul__

    def __str__(self) -> str:
        return " + ".join(f"({factor})*card({p.set})" for factor, p in self.terms) or "0"


def stride(value: Any) -> Expr | int | None:
    """A polynomial in one form, however it was written."""
    if value is None:
        return None
    source = Source.of(text_of(value, True), "stride")
    terms = monomials(Parser(source, source.tokens()).whole()).items()
    parts = (reduce(mul, sorted(factors, key=str), ONE * n) for factors, n in terms if n)
    total = simplify(reduce(add, sorted(parts, key=str), ZERO))
    return total if (number := integer_value(total)) is None else number


class _Strides(dict[int, Any]):
    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


@dataclass(frozen=True)
class _Key:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            vars(self)[name] = _normal(name, value)


def _normal(name: str, value: Any) -> Any:
    if value is None:
        return None
    if name.endswith("_strides"):
        return _Strides({axis: stride(step) for axis, step in value.items()})
    if name == "variable_tags":
        return frozenset(value) or None
    convert: dict[str, Any] = {"dtype": NumpyType, "count_granularity": CountGranularity}
    return convert[name](value) if name in convert else value


@dataclass(frozen=True)
class Op(_Key):
    """A kind of arithmetic. `name` is add, mul, div, pow, shift, bw or, for example, func:sin."""

    dtype: Any = None
    name: str | None = None
    count_granularity: Any = None
    kernel_name: str | None = None


@dataclass(frozen=True)
class MemAccess(_Key):
    """A kind of access: a load or a store in global or local memory, with its strides by axis."""

    mtype: str | None = None
    dtype: Any = None
    lid_strides: Any = None
    gid_strides: Any = None
    direction: str | None = None
    variable: str | None = None
    variable_tags: Any = None
    count_granularity: Any = None
    kernel_name: str | None = None


@dataclass(frozen=True)
class Sync(_Key):
    """A kernel_launch, barrier_global or barrier_local."""

    kind: str | None = None
    kernel_name: str | None = None


K = TypeVar("K", bound=_Key)


class ToCountMap(Mapping[K, Count]):
    """A count for each kind."""

    def __init__(self, pairs: Any = ()) -> None:
        self.count_map: dict[K, Count] = {}
        for key, count in pairs:
            self.count_map[key] = self.count_map.get(key, Count()) + count

    def __getitem__(self, key: K) -> Count:
        return self.count_map[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self.count_map)

    def __len__(self) -> int:
        return len(self.count_map)

    def __add__(self, other: ToCountMap[K]) -> ToCountMap[K]:
        return ToCountMap([*self.items(), *other.items()])

    def __mul__(self, number: int) -> ToCountMap[K]:
        return ToCountMap((key, count * number) for key, count in self.items())

    __rmul__ = __mul__

    def __str__(self) -> str:
        return "\n".join(sorted(f"{key}: {count}" for key, count in self.items()))

    __repr__ = __str__

    def filter_by_func(self, func: Callable[[K], bool]) -> ToCountMap[K]:
        """The kinds for which `func` holds."""
        return ToCountMap((key, count) for key, count in self.items() if func(key))

    def filter_by(self, **allowed: Any) -> ToCountMap[K]:
        """The kinds whose fields each have one of the values given."""
        lists = {
            name: [
                _normal(name, v) for v in (given if isinstance(given, list | tuple) else [given])
            ]
            for name, given in allowed.items()
        }
        return self.filter_by_func(
            lambda key: all(name in vars(key) and vars(key)[name] in lists[name] for name in lists)
        )

    def group_by(self, *names: str) -> ToCountMap[K]:
        """The counts added up over all fields but these."""
        for key in list(self)[:1]:
            for name in sorted(set(names).difference(field.name for field in fields(key))):
                raise ArgumentError(f"{type(key).__name__} has no field {name!r}.")
        return ToCountMap((type(k)(**{n: vars(k)[n] for n in names}), c) for k, c in self.items())

    def to_bytes(self) -> ToCountMap[K]:
        """Each count times the bytes of its type."""
        return ToCountMap((key, c * vars(key)["dtype"].itemsize) for key, c in self.items())

    def sum(self) -> Count:
        """All the counts together."""
        return reduce(add, self.values(), Count())

    def eval_and_sum(self, params: Mapping[str, int] | None = None) -> int:
        """The sum at these sizes."""
        return self.sum().eval_with_dict(params)
