"""The sizes, scalars and arrays of a kernel, inferred from its statements."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from xfbench import limits
from xfbench.errors import ParseError, unknown_name
from xfbench.frontend.inference.effort import branches_within_reach
from xfbench.frontend.inference.inputs import Roles
from xfbench.frontend.inference.shapes import Extents
from xfbench.frontend.text.declarations import Declarations
from xfbench.frontend.typing.like_loopy import with_whole_quotients
from xfbench.frontend.typing.mistakes import check_types
from xfbench.frontend.typing.program import Untyped
from xfbench.frontend.typing.promotion import Promotion
from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Array, Space
from xfbench.ir.builder import Builder
from xfbench.ir.expr import Access, Binary, Cast, Const, Constraint, Expr, Select, Var, compare
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.places import Place, error_at
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import assignments
from xfbench.ir.traverse import (
    accesses,
    children,
    free_variables,
    node_count,
    rewrite,
    variable_names,
    walk,
)
from xfbench.ir.types import INDEX
from xfbench.poly import sets
from xfbench.poly.accesses import ArrayReference, references
from xfbench.poly.bounds import constant_range


def complete(
    built: Builder, declared: Declarations, assumed: Sequence[Expr] = (), place: Place | None = None
) -> Kernel:
    """Step 0 for a program, under the assumptions that stand at `place`."""
    kernel = _Inference(built, declared).complete(_Assumed(assumed, place))
    stated = {name: dtype for name, dtype in declared.types.items() if name in kernel.types}
    wide = frozenset(
        n for n in kernel.integers if (declared[n].dtype or declared.index).itemsize > 4
    )
    return Untyped(kernel, built.tests, declared.c_arithmetic, wide).kernel(stated)


def sizes_of(
    built: Builder, declared: Declarations, assumed: Sequence[Expr]
) -> tuple[list[str], list[str]]:
    """The sizes that `complete` will find: those that are never negative, and the others."""
    return _Inference(built, declared).sizes(_Assumed(assumed, None))


class _Assumed(NamedTuple):
    conditions: Sequence[Expr]
    place: Place | None


class _Inference:
    """Completes a kernel that has only statements and rules."""

    def __init__(self, built: Builder, declared: Declarations) -> None:
        self.kernel, self.declared, self.bounds = built.program, declared, built.bounds
        self.statements = without_rules(self.kernel).statements
        self.uses: dict[str, list[ArrayReference]] = {}
        for statement in self.statements:
            for use in references(statement, built.tests[statement.id]):
                self.uses.setdefault(use.access.name, []).append(use)
        self.spans = built.spans
        self.loops = built.loops.union(*(statement.nest for statement in self.statements))
        self.parameters: dict[str, Place | None] = {}
        # Most statements share their constraints, which need looking at only once.
        seen: set[Expr] = set()
        self.exprs: list[tuple[Place | None, list[Expr]]] = []
        for statement in self.statements:
            new = [c.expr for c in statement.domain if c.expr not in seen]
            seen.update(new)
            new += [statement.target, statement.value] if statement.kind == "assign" else []
            self.exprs.append((statement.place, new))
            for name in variable_names(*new):
                if name not in self.loops:
                    self.parameters.setdefault(name, statement.place)

    def complete(self, assumed: _Assumed) -> Kernel:
        """The kernel with its sizes, scalars, assumptions and arrays."""
        natural, signed = self.sizes(assumed)
        sizes = [*natural, *signed]
        self._check_names(sizes)
        integers = {*self.loops, *sizes}
        for domain in dict.fromkeys(statement.domain for statement in self.statements):
            branches_within_reach([constraint.expr for constraint in domain], integers)
        kind = Promotion({n: t for n, t in self.declared.types.items() if n not in sizes})
        for place, exprs in self.exprs:
            check_types(exprs, kind, place)
        assumptions = _assumptions(natural, assumed)
        like_loopy = self.declared.lenient and not self.declared.guarded
        extents = Extents(sizes, assumptions, self._aliases(sizes), like_loopy)
        taken = {*self.loops, *sizes, *self.parameters, *self.uses, *self.kernel.rules}
        flow = Roles(self.statements, self.uses, extents)
        arrays, fresh = {}, list[str]()
        for name, uses in self.uses.items():
            declared = self.declared[name]
            array = Array(
                name,
                self._shape(name, extents, taken, fresh),
                declared.dtype or INDEX,
                temporary=declared.temporary,
                space=declared.space or (Space.AUTO if declared.temporary else Space.GLOBAL),
                layout=self.declared.layout(name, len(uses[0].access.indices)),
                declared=frozenset(n for n, e in enumerate(declared.shape or ()) if e is not None),
            )
            arrays[name] = flow.with_roles(array)
        assumptions += [compare(Var(name), ">=", 0) for name in fresh]
        return replace(
            self.kernel,
            arrays=arrays,
            sizes=(*sizes, *fresh),
            scalars={n: self.declared[n].dtype or INDEX for n in self.parameters if n not in sizes},
            assumptions=tuple(map(Constraint, assumptions)),
        )

    def _may_be_integer(self, name: str) -> bool:
        return (self.declared[name].dtype or INDEX).is_integer

    def sizes(self, assumed: _Assumed) -> tuple[list[str], list[str]]:
        """The sizes proper, and the integers that conditions compare with loops."""
        # A bound may convert a float, or choose by one.
        plain = {name for bound in dict.fromkeys(self.bounds) for name in _integers_in(bound)}
        names = [n for n in variable_names(*self.bounds) if n in plain or self._may_be_integer(n)]
        indices = (i for uses in self.uses.values() for use in uses for i in use.access.indices)
        names += [name for index in dict.fromkeys(indices) for name in _integers_in(index)]
        names = [name for name in (*names, *self.declared.sizes) if name not in self.loops]
        for name in variable_names(*assumed.conditions):
            spare = self.declared.lenient and name not in self.loops and name not in self.uses
            if name not in names and name not in self.parameters and not spare:
                kind = "loop" if name in self.loops else "array" if name in self.uses else ""
                message = f"Assumptions are about sizes, not about the {kind} {name!r}."
                raise error_at(
                    assumed.place, message if kind else unknown_name("size", name, names), name
                )
            names.append(name)
        natural = list(dict.fromkeys(names))
        integers = {*self.loops, *filter(self._may_be_integer, self.parameters)}
        compared = [
            name
            for _, exprs in (self.exprs if self.parameters.keys() - natural else ())
            for node in (node for expr in exprs for node in walk(expr))
            if isinstance(node, Binary) and node.op in COMPARISONS
            if is_affine(node.left - node.right, integers) and free_variables(node) & self.loops
            for name in variable_names(node)
        ]
        return natural, [n for n in dict.fromkeys(compared) if n not in {*natural, *self.loops}]

    def _check_names(self, sizes: Sequence[str]) -> None:
        for name in (*sizes, *self.parameters):
            place = self.parameters.get(name)
            message = ""
            if name in self.uses or name in self.kernel.rules:
                message = f"{name!r} is used both with an index and without."
                place = place or (self.uses[name][0].statement.place if name in self.uses else None)
            elif name in sizes and not self._may_be_integer(name):
                message = f"{name!r} is a size, so it cannot be {self.declared[name].dtype}."
            if message:
                raise error_at(place, message, name)
        for name in self.declared.sizes:
            if name in self.loops:
                raise ParseError(f"A shape cannot depend on the loop {name!r}.")
        known = {*self.uses, *self.parameters, *sizes}
        known.update(read.name for bound in self.bounds for read in accesses(bound))
        known.update(
            n.name
            for r in self.kernel.rules.values()
            for n in walk(r.body)
            if isinstance(n, Access | Var)
        )
        for name, declared in self.declared.names.items():
            if name not in known and not declared.temporary and not self.declared.lenient:
                raise ParseError(unknown_name("array or scalar", name, known - self.loops))
            if declared.shape and name not in self.uses and name in (*sizes, *self.parameters):
                raise ParseError(f"{name!r} has a shape, but is used without an index.")

    def _aliases(self, sizes: Sequence[str]) -> dict[str, Expr]:
        """Scalars such as `<> row = 16*g + i`, through which a shape can be found."""
        writes = Counter(s.target.name for s in assignments(self.statements))
        found: dict[str, Expr] = {}
        for statement in assignments(self.statements):
            name = statement.target.name
            is_plain = all(read.name in found for read in accesses(statement.value))
            if is_plain and not statement.target.indices and writes[name] == 1:
                value = rewrite(
                    statement.value, lambda n: found.get(n.name, n) if isinstance(n, Access) else n
                )
                if self.declared.c_arithmetic and self.declared[name].dtype:
                    value = with_whole_quotients(value, Promotion({}), {*self.loops, *sizes})
                uses, loops = self.uses[name], free_variables(value).difference(sizes)
                small = node_count(value) < 100 and self._may_be_integer(name)
                if small and uses[0].writes and all(loops <= {*u.loops} for u in uses):
                    found[name] = value
        return found

    def _reaches(self, name: str) -> list[ArrayReference]:
        """The uses of an array, with the whole part that a call was given for those in the call."""
        found = []
        for use in self.uses[name]:
            spans = [span for span in self.spans.get(use.statement.id, ()) if span.assigns(name)]
            found += [part for span in spans for part in references(span) if part.writes] or [use]
        return found

    def _shape(
        self, name: str, extents: Extents, taken: set[str], fresh: list[str]
    ) -> tuple[Expr, ...]:
        uses, declared = self.uses[name], self.declared[name]
        given = declared.shape
        given = (None,) * len(uses[0].access.indices) if given is None else given
        limits.enforce(f"The number of axes of {name!r}", len(given), limits.AXES)
        for use in uses:
            if len(use.access.indices) != len(given):
                count = f"{len(given)} {'axis' if len(given) == 1 else 'axes'}"
                message = f"{name!r} has {count}, but {len(use.access.indices)} here."
                raise error_at(use.statement.place_of(use.access), message)
        shape, reaches = [], self._reaches(name)
        for axis, length in enumerate(given):
            lanes = declared.lanes if axis == len(given) - 1 else 0
            length = Const(lanes) if lanes else length or extents.of_axis(reaches, axis)
            if length is None and declared.temporary:
                message = f"The shape of {name!r} depends on data. Declare it: `<> {name}[...]`."
                raise error_at(uses[0].statement.place, message, name)
            if length is None:
                fresh.append(fresh_name(f"{name}_len{axis if len(given) > 1 else ''}", taken))
            shape.append(length or Var(fresh[-1]))
        return tuple(shape)


def _integers_in(index: Expr) -> list[str]:
    """The variables that must be integers for `index` to be one."""
    if isinstance(index, Var):
        return [index.name]
    parts = () if isinstance(index, Cast | Access) else children(index)
    return [name for part in parts[isinstance(index, Select) :] for name in _integers_in(part)]


def _assumptions(sizes: Sequence[str], assumed: _Assumed) -> list[Expr]:
    """The user's assumptions, and that no size is negative unless they say it may be."""
    mentioned = variable_names(*assumed.conditions)
    lowest: Mapping[str, int | None] = {}
    if assumed.conditions:
        allowed = sets.make_set(mentioned, assumed.conditions, ())
        if allowed.empty:
            raise error_at(assumed.place, "No sizes satisfy the assumptions.")
        ranges = {name: constant_range(allowed, n) for n, name in enumerate(mentioned)}
        lowest = {
            n: high if high is not None and high < 0 else low for n, (low, high) in ranges.items()
        }
    found = [
        *assumed.conditions,
        *(compare(Var(n), ">=", 0) for n in sizes if lowest.get(n) is None),
    ]
    if assumed.conditions and sets.make_set(variable_names(*found), found, ()).empty:
        raise error_at(assumed.place, "Only negative sizes satisfy the assumptions.")
    return found
