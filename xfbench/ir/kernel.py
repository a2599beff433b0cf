"""The kernel and its history."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from xfbench.display import Displayed
from xfbench.errors import TransformError, unknown_name
from xfbench.ir.affine import is_affine, tidy
from xfbench.ir.arrays import Array
from xfbench.ir.expr import Access, Binary, Cast, Const, Constraint, Expr, Number
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.statement import Rule, Statement
from xfbench.ir.tags import LoopTag
from xfbench.ir.text import conditions_text
from xfbench.ir.traverse import Rewriter, reductions, rewrite, substitute
from xfbench.ir.tree import Nest, loop_tree


@dataclass(frozen=True)
class Step:
    """A call of a transformation, as data that JSON can hold.

    `arguments` leaves out the kernel and whatever had its default. The first `positional` of
    them are written without their names.
    """

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    positional: int = 0
    notices: tuple[str, ...] = ()

    def argument_texts(self) -> list[str]:
        """Each argument as Python text."""
        return [
            _literal(value) if number < self.positional else f"{name}={_literal(value)}"
            for number, (name, value) in enumerate(self.arguments.items())
        ]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.argument_texts())})"


def _literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    text = repr(value)
    return f'"{text[1:-1]}"' if text[0] == "'" and '"' not in text else text


class History(Displayed, tuple[Step, ...]):
    """The steps so far: step 0 made the original, and step 1 is the first transformation."""

    def __str__(self) -> str:
        return "\n".join(f"{number:2}  {step}" for number, step in enumerate(self))


@dataclass(frozen=True, eq=False, repr=False)
class Kernel(Displayed):
    """An immutable loop program, with the states that led to it.

    Attributes:
        statements: In the order they run. `ir.tree` says which loops neighbours share.
        arrays: Arguments and temporaries.
        sizes: The integer parameters that domains, shapes and indices mention.
        scalars: The other arguments passed by value, each with its type or None.
        assumptions: All that is known of the sizes; even `n >= 0` is stated here.
        tags: The tag of each loop that is not plainly sequential.
        slabs: For a loop, how many first and last iterations get code of their own.
        fixed: The sizes and scalars of the original that a step replaced by numbers.
        fixed_types: The type of each of those scalars that had one.
        earlier: The state after each earlier step; the first is the original.
    """

    name: str
    statements: tuple[Statement, ...]
    arrays: Mapping[str, Array]
    sizes: tuple[str, ...] = ()
    scalars: Mapping[str, str | None] = field(default_factory=dict)
    assumptions: tuple[Constraint, ...] = ()
    rules: Mapping[str, Rule] = field(default_factory=dict)
    tags: Mapping[str, LoopTag] = field(default_factory=dict)
    slabs: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    fixed: Mapping[str, Number] = field(default_factory=dict)
    fixed_types: Mapping[str, str] = field(default_factory=dict)
    step: Step = Step("make_kernel")
    earlier: tuple[Kernel, ...] = ()

    @property
    def states(self) -> tuple[Kernel, ...]:
        """The kernel after each step of `history`; the last is this one."""
        return (*self.earlier, self)

    @property
    def history(self) -> History:
        """The steps so far."""
        return History(state.step for state in self.states)

    @property
    def next_step(self) -> int:
        """The number that a step applied to this kernel gets."""
        return len(self.earlier) + 1

    @cached_property
    def loops(self) -> tuple[str, ...]:
        """The name of every loop, those of reductions too."""
        names = [loop for statement in self.statements for loop in statement.nest]
        names += [n for r in self.rules.values() for red in reductions(r.body) for n in red.loops]
        return tuple(dict.fromkeys(names))

    @cached_property
    def integers(self) -> frozenset[str]:
        """Loops and sizes: the variables that an affine expression may mention."""
        return frozenset((*self.loops, *self.sizes))

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the present program, without its history."""
        content = [getattr(self, f.name) for f in fields(self) if f.name not in ("step", "earlier")]
        return hashlib.sha256(repr(content).encode()).hexdigest()

    def statement(self, statement_id: str) -> Statement:
        """The statement with this id."""
        for statement in self.statements:
            if statement.id == statement_id:
                return statement
        known = (statement.id for statement in self.statements)
        raise TransformError(unknown_name("statement", statement_id, known))

    def names(self) -> set[str]:
        """Every name of a loop, size, scalar, array or rule."""
        return {*self.loops, *self.sizes, *self.scalars, *self.arrays, *self.rules, *self.fixed}

    def map_exprs(self, function: Rewriter) -> Kernel:
        """Apply `function` to the expressions of every statement and rule."""
        return replace(
            self,
            statements=tuple(statement.map_exprs(function) for statement in self.statements),
            rules={n: replace(rule, body=function(rule.body)) for n, rule in self.rules.items()},
        )

    def with_fixed(self, values: Mapping[str, Number]) -> Kernel:
        """The kernel with these sizes or scalars replaced by numbers, which keep their types."""
        if not values:
            return self
        types = {name: dtype for name in values if (dtype := self.scalars.get(name))}
        literals: dict[str, Expr] = {name: Const(value) for name, value in values.items()}
        literals |= {name: Cast(t, literals[name]) for name, t in types.items() if t != "bool"}

        def fix(expr: Expr, hidden: Iterable[str] = ()) -> Expr:
            visible = {name: value for name, value in literals.items() if name not in hidden}
            expr = substitute(expr, visible)
            if types:
                expr = rewrite(expr, lambda node: self._plain_operands(node, visible.values()))
            return tidy(expr, self.integers.difference(hidden))

        return replace(
            self,
            statements=tuple(statement.map_exprs(fix) for statement in self.statements),
            rules={n: replace(r, body=fix(r.body, r.parameters)) for n, r in self.rules.items()},
            arrays={n: replace(a, shape=tuple(map(fix, a.shape))) for n, a in self.arrays.items()},
            sizes=tuple(name for name in self.sizes if name not in values),
            scalars={name: dtype for name, dtype in self.scalars.items() if name not in values},
            assumptions=tuple(Constraint(fix(c.expr), c.step) for c in self.assumptions),
            fixed={**self.fixed, **values},
            fixed_types={**self.fixed_types, **types},
        )

    def _plain_operands(self, node: Expr, typed: Collection[Expr]) -> Expr:
        """`node` with plain literals for those of `typed` whose types make no difference in it."""
        if not isinstance(node, Binary):
            return node

        def plain(side: Expr, other: Expr) -> Expr:
            if not (side in typed and isinstance(side, Cast)):
                return side
            alike = isinstance(other, Access) and self.arrays[other.name].dtype == side.dtype
            whole = "int" in side.dtype and is_affine(other, self.integers)
            return side.operand if alike or (whole and node.op in COMPARISONS) else side

        return Binary(node.op, plain(node.left, node.right), plain(node.right, node.left))

    @cached_property
    def reference(self) -> Kernel:
        """What this kernel must compute: the original, under the present sizes and types.

        Steps may narrow the question (`assume`, `fix_parameters`, `add_dtypes`); nothing else
        of theirs enters the reference.
        """
        if not self.earlier:
            return self
        original = self.earlier[0]
        new = {name: value for name, value in self.fixed.items() if name not in original.fixed}
        arrays = {
            name: replace(array, dtype=array.dtype or self.arrays.get(name, array).dtype)
            for name, array in original.arrays.items()
        }
        given = {**self.scalars, **self.fixed_types}
        scalars = {name: dtype or given.get(name) for name, dtype in original.scalars.items()}
        typed = replace(original, arrays=arrays, scalars=scalars)
        return replace(typed.with_fixed(new), assumptions=self.assumptions)

    def __str__(self) -> str:
        def declared(array: Array) -> str:
            kind = f"{array.space} temporary" if array.temporary else "argument"
            flow = " in" * array.is_input + " out" * array.is_output
            shape = ", ".join(map(str, array.shape))
            return f"  {array.name}: {array.dtype or 'inferred'}[{shape}]  {kind}{flow}"

        lines = [f"kernel {self.name}({', '.join((*self.sizes, *self.scalars))})"]
        lines += [declared(array) for array in self.arrays.values()]
        lines += [f"  {rule}" for rule in self.rules.values()]
        return "\n".join([*lines, *self._nest_lines(loop_tree(self.statements), "  ")])

    def _nest_lines(self, body: tuple[Nest | Statement, ...], indent: str) -> Iterator[str]:
        for node in body:
            if isinstance(node, Nest):
                tag = f"  [{self.tags[node.loop]}]" if node.loop in self.tags else ""
                yield f"{indent}for {node.loop}{tag}"
                yield from self._nest_lines(node.body, indent + "  ")
                continue
            yield f"{indent}{node}  {{id={node.id}}}"
            domain = [*node.domain, *(c for r in reductions(node.value) for c in r.domain)]
            if domain:
                yield f"{indent}    where {conditions_text(c.expr for c in domain)}"


def fresh_name(base: str, taken: set[str]) -> str:
    """`base`, or else `base_0`, `base_1` and so on. The name is added to `taken`."""
    name, number = base, 0
    while name in taken:
        name, number = f"{base}_{number}", number + 1
    taken.add(name)
    return name
