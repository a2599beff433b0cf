"""Calls of kernels. A call is scheduled as one statement, and its body then takes its place.

Arrays are passed by reference. A part of an array is held as an access in which `#0`, `#1`...
count along the part's axes, from 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xfbench.frontend.text.declarations import Declaration, Declarations
from xfbench.frontend.text.domains import Domains
from xfbench.frontend.text.functions import Function
from xfbench.frontend.text.grammars import OPEN, SLICE, SWEEP
from xfbench.frontend.text.resolve import Resolver
from xfbench.ir.affine import integer_value, simplify, tidy
from xfbench.ir.builder import Builder
from xfbench.ir.expr import ONE, ZERO, Access, Constraint, Expr, Reduce, RuleCall, Var, in_range
from xfbench.ir.kernel import fresh_name
from xfbench.ir.places import Place
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.traverse import (
    accesses,
    free_variables,
    map_children,
    substitute,
    variable_names,
)
from xfbench.poly import sets
from xfbench.poly.bounds import symbolic_range

#: The length of each axis of a part, where that is known.
Lengths = tuple[Expr | None, ...]


def counter(axis: int) -> Var:
    """What counts along an axis of a part."""
    return Var(f"#{axis}")


@dataclass(frozen=True)
class Parts:
    """Reads the arguments and results of calls."""

    resolver: Resolver
    domains: Domains
    declared: Declarations

    def read(self, raw: Expr, function: Function, parameter: str) -> tuple[Expr, Lengths]:
        """What is passed for `parameter`: a part of an array, or else a value."""
        array = function.kernel.arrays.get(parameter)
        if isinstance(raw, Var | Access) and not getattr(raw, "indices", ()):
            shape = self.declared[raw.name].shape or (array.shape if array else ())
            raw = (
                Access(raw.name, (RuleCall(SLICE, (OPEN, OPEN, ONE)),) * len(shape))
                if shape
                else raw
            )
        if not isinstance(raw, Access):
            return self.resolver(raw), ()
        first = raw.indices[0] if raw.indices else None
        if isinstance(first, RuleCall) and first.name == SWEEP:
            return self._swept(Access(raw.name, raw.indices[1:]), first.args)
        indices, lengths = list[Expr](), list[Expr | None]()
        for axis, index in enumerate(raw.indices):
            if isinstance(index, RuleCall) and index.name == SLICE:
                index, length = self._slice(raw.name, axis, index.args, counter(len(lengths)))
                lengths.append(length)
            indices.append(index)
        return self.resolver(Access(raw.name, tuple(indices))), tuple(lengths)

    def _slice(
        self, name: str, axis: int, ends: Sequence[Expr], count: Var
    ) -> tuple[Expr, Expr | None]:
        start, stop, step = ends[0], ends[1], integer_value(ends[2])
        if not step:
            raise self.resolver.place.error("The step of a slice is a number other than 0.", name)
        whole = [*(self.declared[name].shape or ())[axis:], None][0]
        if step > 0:
            start, last = ZERO if start is OPEN else start, whole if stop is OPEN else stop
        elif start is OPEN and whole is None:
            raise self.resolver.place.error(
                f"Declare the shape of {name!r}, or give a start.", name
            )
        else:
            start, last = whole - 1 if whole and start is OPEN else start, stop
            last = ZERO - 1 if last is OPEN else last
        span = last and self.resolver((last - start) * (1 if step > 0 else -1))
        length = span and simplify((span + abs(step) - 1) // abs(step))
        return simplify(start + step * count), length

    def _swept(self, raw: Access, loops: Sequence[Expr]) -> tuple[Expr, Lengths]:
        values, lengths = {}, list[Expr | None]()
        for axis, loop in enumerate(map(str, loops)):
            if loop not in self.domains.home:
                raise self.resolver.place.error(f"{loop!r} is not a loop.", raw.name)
            bounds = self.domains.conditions((loop,), frozenset(self.domains.needs[loop]))
            others = [name for name in variable_names(*bounds) if name != loop]
            is_plain = not any(map(accesses, bounds)) and {*others}.isdisjoint(map(str, loops))
            ends = is_plain and symbolic_range(sets.make_set([loop], bounds, others))
            if not ends:
                message = f"The bounds of {loop!r} must be affine, and free of the other axes."
                raise self.resolver.place.error(message, loop)
            values[loop] = simplify(ends[0] + counter(axis))
            lengths.append(simplify(ends[1] - ends[0] + 1))
        return substitute(self.resolver(raw), values), tuple(lengths)


@dataclass(frozen=True, eq=False)
class Site:
    """A call: the function, and the lengths of the parts for its inputs and then its outputs."""

    function: Function
    lengths: tuple[Lengths, ...]


class Inliner:
    """Puts the body of one call into `built`. `args` has the inputs, and then the outputs."""

    def __init__(
        self, site: Site, args: Sequence[Expr], call: Statement, declared: Declarations
    ) -> None:
        assert call.place is not None
        self.function, self.call, self.declared = site.function, call, declared
        self.place: Place = call.place
        self.program = site.function.body.program
        self.given: dict[str, tuple[Expr, Lengths]] = {}
        parameters = *self.function.inputs, *self.function.outputs
        for name, part, lengths in zip(parameters, args, site.lengths, strict=True):
            old = self.given.get(name)
            if old and getattr(old[0], "name", None) != getattr(part, "name", None):
                message = f"{self.function.name} updates {name!r}: give one array on both sides."
                raise self.place.error(message, self.function.name)
            self.given[name] = part, lengths
        self.values: dict[str, Expr] = {}
        self.names: dict[str, str] = {}

    def add_to(self, built: Builder, tests: int, taken: set[str], ids: set[str]) -> None:
        """Add the statements. The last `tests` constraints of the call are from `if`s."""
        prefix, call = f"{self.function.name[:4]}_", self.call
        own = [*self.program.loops, *(n for n in self.program.arrays if n not in self.given)]
        self.names = {name: fresh_name(prefix + name, taken) for name in own}
        self._bind_values()
        self._declare_arrays()
        cut = len(call.domain) - tests
        built.declare([self.names[loop] for loop in self.program.loops], ())
        sites = {tag for s in built.statements for tag in s.tags}
        tags = *call.tags, fresh_name(f"{self.function.name}.call", sites)
        spans, integers = self._spans(), built.loops.union(variable_names(*built.bounds))
        for statement in self.program.statements:
            last = statement is self.program.statements[-1]
            name = call.id if last else fresh_name(prefix + statement.id, ids)
            split = len(statement.domain) - self.function.body.tests.get(statement.id, 0)
            inner = statement.map_exprs(lambda expr: tidy(self._moved(expr), integers))
            bounds = inner.conditions[:split]
            built.declare((), [*bounds, *(c.expr for r in inner.reductions for c in r.domain)])
            own_tags = (tag for tag in inner.tags if ".call" not in tag)
            inner = replace(inner, id=name, tags=(*tags, *own_tags), place=self.place)
            built.add(
                replace(inner, nest=(*call.nest, *(self.names[n] for n in statement.loops))),
                [*call.conditions[:cut], *bounds],
                [*call.conditions[cut:], *inner.conditions[split:]],
                [*call.nest, *(self.names[loop] for loop in statement.nest)],
            )
            built.spans[name] = spans

    def _bind_values(self) -> None:
        """A size that is no parameter is the length of the axis that it measures."""
        for name, (_, lengths) in self.given.items():
            shape = self.program.arrays[name].shape if name in self.program.arrays else ()
            for extent, length in zip(shape, lengths, strict=False):
                if isinstance(extent, Var) and length and len(shape) == len(lengths):
                    self.values.setdefault(extent.name, length)
        for name, (value, lengths) in self.given.items():
            if name in (*self.program.sizes, *self.program.scalars):
                if lengths:
                    raise self._misfit(f"takes one value for {name!r}")
                self.values[name] = self.function.converted(name, value)
        used = {
            n for s in self.program.statements for e in s.expressions for n in free_variables(e)
        }
        for name in sorted(used.difference(self.values, self.names)):
            raise self._misfit(f"needs a value for {name!r}")

    def _declare_arrays(self) -> None:
        for name, array in self.program.arrays.items():
            dtype = self.function.kernel.stated_type(name)
            if name in self.names:
                if array.is_input:
                    raise self._misfit(f"reads {name!r}, which is none of its parameters")
                is_fixed = all(integer_value(extent) is not None for extent in array.shape)
                space = array.space if array.temporary else None
                shape = array.shape if is_fixed else None
                self.declared.names[self.names[name]] = Declaration(dtype, shape, True, space)
                continue
            part, lengths = self.given[name]
            if not (array.shape or array.is_output or lengths):
                continue
            if not isinstance(part, Access):
                raise self._misfit(f"takes an array for {name!r}")
            declared = self.declared.declare(part.name)
            if dtype and declared.dtype not in (None, dtype):
                raise self._misfit(f"takes {dtype} for {name!r}, not {declared.dtype}")
            declared.dtype = declared.dtype or dtype
            pairs = (
                zip(array.shape, lengths, strict=False) if len(lengths) == len(array.shape) else ()
            )
            for extent, length in pairs:
                short = length and integer_value(simplify(substitute(extent, self.values) - length))
                if short and short > 0:
                    raise self._misfit(f"uses {short} more of {part.name!r} than it is given")

    def _misfit(self, what: str) -> Exception:
        return self.place.error(f"{self.function.name} {what}.", self.function.name)

    def _moved(self, expr: Expr) -> Expr:
        """An expression of the function, in the caller's names."""
        if isinstance(expr, Var):
            return self.values.get(expr.name) or Var(self.names[expr.name])
        expr = map_children(expr, self._moved)
        if isinstance(expr, Reduce):
            loops = tuple(self.names[loop] for loop in expr.loops)
            return replace(expr, loops=loops, labels=tuple((loop, Var(loop)) for loop in loops))
        if not isinstance(expr, Access):
            return expr
        if expr.name in self.names:
            return replace(expr, name=self.names[expr.name])
        array, (part, lengths) = self.program.arrays[expr.name], self.given[expr.name]
        if not (array.shape or array.is_output or lengths):
            return self.function.converted(expr.name, part)
        counts = expr.indices
        if len(counts) != len(lengths):
            marks = {counter(axis).name: index for axis, index in enumerate(counts)}
            offset = array.offset(tuple(map(Var, marks)))
            counts = self._along(substitute(offset, {**self.values, **marks}), lengths)
        marks = {counter(axis).name: count for axis, count in enumerate(counts)}
        return map_children(part, lambda index: substitute(index, marks))

    def _along(self, offset: Expr, lengths: Lengths) -> tuple[Expr, ...]:
        """The element at `offset` of a part that has another rank than its parameter."""
        known = [length for length in lengths[1:] if length]
        if len(known) < len(lengths) - 1:
            raise self._misfit("takes an array of another rank, whose shape must be declared")
        counts = []
        for length in reversed(known):
            counts.append(offset % length)
            offset //= length
        return (offset, *reversed(counts))[: len(lengths)]

    def _spans(self) -> list[Statement]:
        """Statements that touch all of each part, so that the caller's shapes cover the parts."""
        found: list[Statement] = []
        for part, lengths in self.given.values():
            known = [length for length in lengths if length]
            if isinstance(part, Access) and known and len(known) == len(lengths):
                loops = [counter(axis) for axis in range(len(known))]
                ranges = (
                    c for loop, n in zip(loops, known, strict=True) for c in in_range(loop, 0, n)
                )
                domain = *self.call.domain, *map(Constraint, ranges)
                nest = *self.call.nest, *(loop.name for loop in loops)
                found.append(Assignment(self.call.id, nest, domain, part, ZERO, place=self.place))
        return found
