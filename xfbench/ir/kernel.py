"""The kernel and its history."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Protocol

from xfbench import limits
from xfbench.display import Displayed
from xfbench.errors import TransformError, unknown_name
from xfbench.ir.affine import tidy
from xfbench.ir.arrays import Array
from xfbench.ir.expr import Constraint, Expr, Reduce, Var, literal
from xfbench.ir.laws import Law
from xfbench.ir.statement import Assignment, Origin, Rule, Statement, assignments
from xfbench.ir.tags import LoopTag
from xfbench.ir.text import conditions_text, python_literal
from xfbench.ir.traverse import Rewriter, reductions, rewrite, substitute
from xfbench.ir.tree import Nest, loop_tree
from xfbench.ir.types import INDEX, DType, Number

#: Among the arguments of a call, the calls that a user's transformation stands for.
PARTS = "$steps"


@dataclass(frozen=True)
class Step:
    """A call of a transformation, as data that JSON can hold.

    `arguments` leaves out the kernel and whatever had its default. The first `positional` of
    them are written without their names. `phases` names the composite that took the step, and
    the parts of it that the step belongs to, outermost first. It has no effect.
    """

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    positional: int = 0
    notices: tuple[str, ...] = ()
    phases: tuple[str, ...] = field(default=(), compare=False)
    #: For a user's own transformation, the steps that it took.
    parts: tuple[Step, ...] | None = None

    @property
    def call(self) -> tuple[str, dict[str, Any]]:
        """The name and arguments that repeat it, even where a user's function does not exist."""
        own = {} if self.parts is None else {PARTS: [list(part.call) for part in self.parts]}
        return self.name, {**self.arguments, **own}

    @property
    def built_in_steps(self) -> list[Step]:
        """Itself, or those that its parts come down to."""
        return [self] if self.parts is None else [s for p in self.parts for s in p.built_in_steps]

    def argument_texts(self) -> list[str]:
        """Each argument as Python text."""
        return [
            python_literal(value) if number < self.positional else f"{name}={python_literal(value)}"
            for number, (name, value) in enumerate(self.arguments.items())
        ]

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.argument_texts())})"


class History(Displayed, tuple[Step, ...]):
    """The steps so far: step 0 made the original, and step 1 is the first transformation."""

    def __str__(self) -> str:
        return "\n".join(f"{number:2}  {step}" for number, step in enumerate(self))


#: By name, a type; or for a scalar the number of Python's that it is, whose type follows its use.
Stated = Mapping[str, DType | Number]


class Source(Protocol):
    """What a front end keeps of a program that may leave types open."""

    def infer(self, stated: Stated, data: Stated) -> dict[str, DType]:
        """The type of every array and scalar, given those `stated`, and those of some data."""

    def typed(self, types: Mapping[str, DType]) -> Kernel:
        """Step 0 for such types."""


@dataclass(frozen=True)
class Typing:
    """How the original came by its `types`. Those that are not `stated` may yet change.

    While steps are replayed for new types, `planned` has the types that the step first saw.
    """

    source: Source = field(repr=False)
    stated: Stated
    types: Mapping[str, DType]
    planned: Mapping[str, DType] = field(default_factory=dict, repr=False)


@dataclass(frozen=True, repr=False)
class Lemma:
    """The claim that `kernel`, read in sequence, equals what its origins refer to, by `laws`."""

    kernel: Kernel
    laws: tuple[Law, ...]

    def __repr__(self) -> str:
        return f"Lemma({self.kernel.fingerprint}, {self.laws!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Kernel(Displayed):
    """An immutable loop program, with the states that led to it.

    Attributes:
        statements: In the order they run. `ir.tree` says which loops neighbours share.
        arrays: Arguments and temporaries.
        sizes: The integer parameters that domains, shapes and indices mention.
        scalars: The other arguments passed by value, each with its type.
        assumptions: All that is known of the sizes; even `n >= 0` is stated here.
        tags: The tag of each loop that is not plainly sequential.
        slabs: For a loop, how many first and last iterations get code of their own.
        fixed: The sizes and scalars of the original that a step replaced by numbers.
        hand_fenced: The arrays of a hand-written kernel. Lowering adds no barrier for them.
        sub_group: How many neighbours along `l.0` may trade values by shuffles, if any.
        unused: Parameters of the source that play no part. A call may give them all the same.
        typing: Where the types come from. None if they are all final.
        lemma: After a step that is no mere schedule: the kernel to which origins now refer.
        earlier: The state after each earlier step; the first is the original.
    """

    name: str
    statements: tuple[Statement, ...]
    arrays: Mapping[str, Array]
    sizes: tuple[str, ...] = ()
    scalars: Mapping[str, DType] = field(default_factory=dict)
    assumptions: tuple[Constraint, ...] = ()
    rules: Mapping[str, Rule] = field(default_factory=dict)
    tags: Mapping[str, LoopTag] = field(default_factory=dict)
    slabs: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    fixed: Mapping[str, Number] = field(default_factory=dict)
    hand_fenced: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()
    typing: Typing | None = None
    step: Step = Step("make_kernel")
    earlier: tuple[Kernel, ...] = ()
    lemma: Lemma | None = None
    sub_group: int = 0

    def __post_init__(self) -> None:
        for dtype in self.scalars.values():
            dtype.loaded()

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
    def assignments(self) -> tuple[Assignment, ...]:
        """The statements without the barriers and nops."""
        return assignments(self.statements)

    @cached_property
    def written(self) -> frozenset[str]:
        """The arrays that some statement writes."""
        return frozenset(statement.target.name for statement in self.assignments)

    @cached_property
    def loops(self) -> tuple[str, ...]:
        """The name of every loop, those of reductions too."""
        names = [loop for statement in self.statements for loop in statement.nest]
        names += [n for r in self.rules.values() for red in reductions(r.body) for n in red.loops]
        return tuple(dict.fromkeys(names))

    @cached_property
    def types(self) -> dict[str, DType]:
        """The type of each scalar and array."""
        return {**self.scalars, **{name: array.dtype for name, array in self.arrays.items()}}

    @cached_property
    def integers(self) -> frozenset[str]:
        """Loops and sizes: the variables that an affine expression may mention."""
        return frozenset((*self.loops, *self.sizes))

    @cached_property
    @limits.deep_stack()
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

    def assignment(self, statement_id: str) -> Assignment:
        """The statement with this id, which must not be a barrier or `nop`."""
        statement = self.statement(statement_id)
        if statement.kind != "assign":
            raise TransformError(f"{statement_id} is `{statement}`, which assigns nothing.")
        return statement

    def writers(self, *arrays: str) -> list[Assignment]:
        """The statements that write any of these arrays."""
        return [statement for statement in self.assignments if statement.target.name in arrays]

    def new_constraints(self, conditions: Iterable[Expr]) -> tuple[Constraint, ...]:
        """The conditions as constraints that the next step brings in."""
        return tuple(Constraint(condition, self.next_step) for condition in conditions)

    def with_statements(self, changed: Iterable[Statement]) -> Kernel:
        """The kernel with these statements in place of those of the same ids."""
        by_id = {statement.id: statement for statement in changed}
        return replace(self, statements=tuple(by_id.get(s.id, s) for s in self.statements))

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
        literals = {name: literal(n, self.scalars.get(name, INDEX)) for name, n in values.items()}

        def fix(expr: Expr, hidden: Iterable[str] = ()) -> Expr:
            visible = {name: value for name, value in literals.items() if name not in hidden}
            return tidy(substitute(expr, visible), self.integers.difference(hidden))

        return replace(
            self,
            statements=tuple(statement.map_exprs(fix) for statement in self.statements),
            rules={n: replace(r, body=fix(r.body, r.parameters)) for n, r in self.rules.items()},
            arrays={n: replace(a, shape=tuple(map(fix, a.shape))) for n, a in self.arrays.items()},
            sizes=tuple(name for name in self.sizes if name not in values),
            scalars={name: dtype for name, dtype in self.scalars.items() if name not in values},
            assumptions=tuple(Constraint(fix(c.expr), c.step) for c in self.assumptions),
            fixed={**self.fixed, **values},
        )

    def stated_type(self, name: str) -> DType | None:
        """The type of an array or scalar, unless it was inferred and so may yet change."""
        dtype, typing = self.types[name], self.typing
        if typing is None or self.is_original(name):
            return dtype if typing is None or name in typing.stated else None
        inputs = (*self.scalars, *(n for n, array in self.arrays.items() if array.is_input))
        return dtype if all(given in typing.stated for given in inputs) else None

    def is_original(self, name: str) -> bool:
        """Whether an array or scalar is the original's, and not one that a step has made."""
        return all(name in state.arrays or name in state.scalars for state in self.states)

    def itemsize(self, name: str) -> int:
        """The bytes of an element, for a step to plan with. Its plan outlasts new types."""
        planned = self.typing.planned if self.typing else {}
        return planned.get(name, self.arrays[name].dtype).itemsize

    def under(self, typing: Typing | None, fixed: Mapping[str, Number]) -> Kernel:
        """This original with those types, and with those sizes and scalars fixed."""
        original = self
        if typing and self.typing and typing.types != self.typing.types:
            original = replace(typing.source.typed(typing.types), step=self.step)
        new = {name: value for name, value in fixed.items() if name not in original.fixed}
        original = original.with_fixed(new)
        assumptions = self.assumptions if fixed == self.fixed else original.assumptions
        return replace(original, typing=typing, assumptions=assumptions)

    @cached_property
    def reference(self) -> Kernel:
        """What this kernel must compute: the original, under the present sizes and types.

        Steps may narrow the question (`assume`, `fix_parameters`, `add_dtypes`); nothing else
        of theirs enters the reference.
        """
        if not self.earlier:
            return self
        return replace(self.earlier[0].under(self.typing, self.fixed), assumptions=self.assumptions)

    @cached_property
    def basis(self) -> Kernel:
        """What origins and labels refer to: the kernel of the last lemma, or else the reference."""
        if self.lemma is None:
            return self.reference
        return self.lemma.kernel.narrowed_as(self).as_original()

    def narrowed_as(self, later: Kernel) -> Kernel:
        """This kernel with the fixed values and the assumptions of a later state."""
        new = {name: value for name, value in later.fixed.items() if name not in self.fixed}
        return replace(self.with_fixed(new), assumptions=later.assumptions)

    def as_original(self) -> Kernel:
        """The kernel in which each statement, and each term of a reduction, stands for itself."""

        def labelled(node: Expr) -> Expr:
            if isinstance(node, Reduce):
                return replace(node, labels=tuple((loop, Var(loop)) for loop in node.loops))
            return node

        kernel, statements = self.map_exprs(lambda expr: rewrite(expr, labelled)), []
        for statement in kernel.statements:
            if statement.kind == "assign":
                origin = Origin(statement.id, tuple((n, Var(n)) for n in statement.loops))
                statement = replace(statement, origin=origin, labels=())
            statements.append(statement)
        return replace(kernel, statements=tuple(statements))

    def by_laws(self, *laws: Law) -> Kernel:
        """This kernel, which a step has made by these laws, as the basis of later steps."""
        alone = replace(self, earlier=(), typing=None)
        return replace(self.as_original(), lemma=Lemma(alone, laws))

    def __str__(self) -> str:
        def declared(array: Array) -> str:
            kind = f"{array.space} temporary" if array.temporary else "argument"
            flow = " in" * array.is_input + " out" * array.is_output
            shape = ", ".join(map(str, array.shape))
            dtype = self.stated_type(array.name) or "inferred"
            return f"  {array.name}: {dtype}[{shape}]  {kind}{flow}"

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
            if domain := node.constraints:
                yield f"{indent}    where {conditions_text(c.expr for c in domain)}"


def fresh_name(base: str, taken: set[str]) -> str:
    """`base`, or else `base_0`, `base_1` and so on. The name is added to `taken`."""
    name, number = base, 0
    while name in taken:
        name, number = f"{base}_{number}", number + 1
    taken.add(name)
    return name
