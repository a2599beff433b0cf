"""From the tree of blocks to a flat list of statements that do not yet know their loops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

from xfbench.errors import unknown_name
from xfbench.frontend.text.calls import Parts, Site
from xfbench.frontend.text.folds import Fold, read_fold
from xfbench.frontend.text.grammars import SLICE, SWEEP
from xfbench.frontend.text.program import (
    Assignment,
    Block,
    Options,
    Program,
    Temporary,
    assignments,
)
from xfbench.frontend.text.resolve import PAIRED, Resolver
from xfbench.frontend.text.sets import is_condition
from xfbench.frontend.text.tokens import Source
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Unary,
    Var,
    compare,
    negated,
    operands,
)
from xfbench.ir.kernel import fresh_name
from xfbench.ir.operators import LOGICAL
from xfbench.ir.places import Place
from xfbench.ir.statement import SeparatorKind
from xfbench.ir.traverse import (
    Rewriter,
    children,
    free_variables,
    map_children,
    reductions,
    substitute,
    walk,
)
from xfbench.ir.types import BOOL, DType

_LARGEST_INDEX = 2**31 - 1


@dataclass(eq=False)
class _Draft:
    """A statement on its way. The passes of the front end fill in the fields from `id` on.

    Attributes:
        blocks: For each loop of an enclosing `for`, outermost first, a number for that block.
        company: Expressions whose loops the statement takes though it does not hold them.
        follows: The statements that must come before it.
        reads: What it reads, through rules and loop bounds too.
        loops: Its free loops, outermost first.
        reduced: The loops of its reductions.
        ahead: The loops that must be outermost, if a reduction's has to be shared with a writer.
        site: The call that it stands for. A call has a draft for each result.
    """

    place: Place
    conditions: tuple[Expr, ...] = ()
    blocks: dict[str, int] = field(default_factory=dict)
    options: Options = field(default_factory=dict)
    company: tuple[Expr, ...] = ()
    id: str = ""
    follows: list[Draft] = field(default_factory=list)
    reads: list[Access] = field(default_factory=list)
    loops: tuple[str, ...] = ()
    reduced: tuple[str, ...] = ()
    ahead: tuple[str, ...] = ()
    site: Site | None = None

    @property
    def nest(self) -> tuple[str, ...]:
        """Free loops, then those of reductions."""
        return tuple(dict.fromkeys((*self.ahead, *self.loops, *self.reduced)))

    @property
    def exprs(self) -> tuple[Expr, ...]:
        """The conditions, and any target's indices and value."""
        return self.conditions

    @property
    def writes(self) -> tuple[Access, ...]:
        """The target, if there is one."""
        return ()

    def map_exprs(self, function: Rewriter) -> None:
        """Apply `function` to all that the statement holds."""
        self.conditions = tuple(map(function, self.conditions))
        self.company = tuple(map(function, self.company))


@dataclass(eq=False, kw_only=True)
class SeparatorDraft(_Draft):
    """A barrier or `nop` on its way."""

    kind: SeparatorKind = "nop"


@dataclass(eq=False, kw_only=True)
class AssignmentDraft(_Draft):
    """`target = value` on its way."""

    target: Access
    value: Expr
    kind: ClassVar[Literal["assign"]] = "assign"

    @property
    def exprs(self) -> tuple[Expr, ...]:
        return *self.conditions, *self.target.indices, self.value

    @property
    def writes(self) -> tuple[Access, ...]:
        return (self.target,)

    def map_exprs(self, function: Rewriter) -> None:
        target = function(self.target)
        assert isinstance(target, Access)
        self.target, self.value = target, function(self.value)
        super().map_exprs(function)


Draft = AssignmentDraft | SeparatorDraft


@dataclass(frozen=True)
class _Context:
    blocks: dict[str, int] = field(default_factory=dict)
    conditions: tuple[Expr, ...] = ()
    options: Options = field(default_factory=dict)
    company: tuple[Expr, ...] = ()


def truth(expr: Expr) -> Expr:
    """`expr` as a condition: a number is true unless it is zero."""
    if isinstance(expr, Binary | Unary) and expr.op in (*LOGICAL, "not"):
        return map_children(expr, truth)
    return expr if is_condition(expr) else compare(expr, "!=", 0)


def _merged(outer: Options, inner: Options) -> Options:
    return {key: [*outer.get(key, ()), *inner.get(key, ())] for key in (*outer, *inner)}


class Flattener:
    """Turns blocks into conditions, and writes out the reductions that have two results."""

    def __init__(self, program: Program, parts: Parts, taken: set[str], loopy: bool) -> None:
        self.loopy, self.parts = loopy, parts
        self.program, self.resolver, self.taken = program, parts.resolver, taken
        self.drafts: list[Draft] = []
        self.blocks = 0
        #: For each fold, a statement that starts it and one in its loop.
        self.folds: list[tuple[Draft, Draft]] = []
        self._body(program.body, _Context())

    def _body(self, body: Sequence[Block | Assignment], context: _Context) -> None:
        for node in body:
            if isinstance(node, Assignment):
                self._assignment(node, context)
            elif node.word == "for":
                self._body(node.body, replace(context, blocks=self._entered(node, context)))
            elif node.word == "with":
                options = _merged(context.options, node.options)
                self._body(node.body, replace(context, options=options))
            else:
                self._branches(node, context)

    def _entered(self, block: Block, context: _Context) -> dict[str, int]:
        self.blocks += 1
        blocks = dict(context.blocks)
        for loop in block.loops:
            if loop not in self.resolver.loops:
                raise block.place.error(unknown_name("loop", loop, self.resolver.loops), loop)
            if loop in blocks:
                raise block.place.error(f"This `for` is already inside a loop {loop!r}.", loop)
            blocks[loop] = self.blocks
        return blocks

    def _resolver(self, place: Place, context: _Context, *known: Expr) -> Resolver:
        names = (free_variables(expr) for expr in (*context.conditions, *context.company, *known))
        return replace(self.resolver, place=place, running=frozenset(context.blocks).union(*names))

    def _branches(self, block: Block | None, context: _Context) -> None:
        while block:
            if block.condition is None:
                self._body(block.body, context)
                return
            condition = truth(self._resolver(block.place, context)(block.condition))
            condition = self._without_pairs(condition, block.place, context)
            if self._must_be_stored(condition, block, context):
                context = replace(context, company=(*context.company, condition))
                condition = truth(self._store("cond", condition, block.place, context, BOOL))
            parts = operands(condition, "and")
            self._body(block.body, replace(context, conditions=(*context.conditions, *parts)))
            context = replace(context, conditions=(*context.conditions, negated(condition)))
            block = block.otherwise

    def _must_be_stored(self, condition: Expr, block: Block, context: _Context) -> bool:
        """Whether to evaluate a condition once, and not anew for each statement under it."""
        nodes = self._through_rules(condition)
        if any(isinstance(node, Reduce) for node in nodes):
            return True
        read = {node.name for node in nodes if isinstance(node, Access)}
        inside = list(assignments([block]))
        writers = [s for s in inside if any(target.name in read for target in s.targets)]
        if not writers:
            return False
        # The last statement may change what the condition reads, if it runs once for each test.
        last = inside[-1]
        if writers != [last] or last not in block.body or last.options.get("inames"):
            return True
        named = {token.text for token in last.place.tokens}
        tested = free_variables(condition).union(context.blocks)
        hidden = named.intersection(self.resolver.rules) or (
            not context.blocks and named.intersection(self.resolver.stored) - read
        )
        return bool(hidden) or not named.intersection(self.resolver.loops) <= tested

    def _through_rules(self, expr: Expr) -> list[Expr]:
        nodes, seen = list(walk(expr)), set[str]()
        for node in nodes:
            if isinstance(node, RuleCall) and node.name in self.program.rules.keys() - seen:
                seen.add(node.name)
                nodes += walk(self.program.rules[node.name].body)
        return nodes

    def _store(
        self, base: str, value: Expr, place: Place, context: _Context, dtype: DType | None = None
    ) -> Access:
        target = Access(fresh_name(base, self.taken))
        self.program.temporaries[target.name] = Temporary(place, dtype)
        self.program.written[target.name] = place
        options = {
            k: v for k, v in context.options.items() if k in ("dep", "inames", "tags", "dup")
        }
        self._add(place, target, value, replace(context, options=options | {"id_prefix": [base]}))
        return target

    def _add(self, place: Place, target: Access, value: Expr, context: _Context) -> None:
        parts = context.conditions, context.blocks, context.options, context.company
        self.drafts.append(AssignmentDraft(place, *parts, target=target, value=value))

    def _assignment(self, node: Assignment, context: _Context) -> None:
        if node.component:
            raise node.place.error(f"Only a vector has the component `{node.component}`.", ".")
        context = replace(context, options=_merged(context.options, node.options))
        stated = node.options.get("inames") or context.options.get("inames")
        if self.loopy and stated and not stated[0].startswith("+"):
            blocks = {loop: block for loop, block in context.blocks.items() if loop in stated}
            context = replace(context, blocks=blocks, options={**context.options, "inames": stated})
        for text in context.options.get("if", ()):
            source = Source.of(text, "option `if`")
            parser = self.program.grammar(source, source.tokens())
            condition = truth(self._resolver(node.place, context)(parser.whole()))
            parser.finish()
            context = replace(context, conditions=(*context.conditions, condition))
        if node.value is None:
            parts = context.conditions, context.blocks, context.options, context.company
            self.drafts.append(SeparatorDraft(node.place, *parts, kind=node.kind))
            return
        resolver = self._resolver(node.place, context, *node.targets)
        if isinstance(node.value, RuleCall) and self._is_call(node.value, node.targets, resolver):
            self._call(node, node.value, replace(self.parts, resolver=resolver), context)
            return
        targets = [target for target in map(resolver, node.targets) if isinstance(target, Access)]
        if fold := read_fold(node, self.program.operators, resolver):
            self._fold(fold, targets, node.place, context)
            return
        value, first = resolver(node.value), len(self.drafts)
        if len(targets) > 1 or any(r.op in PAIRED for r in reductions(value)):
            context = replace(context, company=(*context.company, *targets, value))
        if len(targets) == 1:
            values = [self._without_pairs(value, node.place, context)]
        elif len(targets) == 2 and isinstance(value, Reduce) and value.op in PAIRED:
            values = list(self._pair(value, node.place, context))
        else:
            raise node.place.error("Only argmin, argmax and segmented sums have two results.", "=")
        for target, result in reversed(list(zip(targets, values, strict=True))):
            options = dict(context.options)
            if target is not targets[0] and "id" in options:
                options["id_prefix"] = options.pop("id")
            self._add(node.place, target, result, replace(context, options=options))
        for earlier, later in zip(self.drafts[first:], self.drafts[first + 1 :], strict=False):
            later.follows.append(earlier)

    def _fold(self, fold: Fold, targets: Sequence[Access], place: Place, context: _Context) -> None:
        """Write a fold out as a loop. Element 0 of each state is the result so far, 1 the term."""
        terms = (Reduce("sum", fold.loops, (), term) for term in fold.terms)
        company = (*context.company, *targets, *terms, *fold.start)
        named = set(context.blocks).union(*map(free_variables, company))
        self.blocks += 2
        blocks = {loop: self.blocks - 1 for loop in self.resolver.loops if loop in named}
        options = {k: v for k, v in context.options.items() if k not in ("id", "atomic")}
        outside = _Context(
            context.blocks | {n: b for n, b in blocks.items() if n not in context.blocks},
            context.conditions,
            options | {"id_prefix": [fold.name]},
            company,
        )
        inside = replace(outside, blocks=outside.blocks | dict.fromkeys(fold.loops, self.blocks))
        names = [fresh_name(f"{target.name}_{fold.name}", self.taken) for target in targets]
        so_far, term = ([Access(name, (Const(slot),)) for name in names] for slot in (0, 1))
        results = [Access(fresh_name(f"{name}_next", self.taken)) for name in names]
        for cell in (*so_far, *results):
            shape = (Const(2),) * len(cell.indices)
            self.program.temporaries[cell.name] = Temporary(place, None, shape or None)
            self.program.written[cell.name] = place
        operands = dict(zip(fold.parameters, (*so_far, *term), strict=True))
        operator = [substitute(value, operands) for value in fold.operator]
        first = len(self.drafts)
        for cells, values, where in (
            (so_far, fold.start, outside),
            (term, fold.terms, inside),
            (results, operator, inside),
            (so_far, results, inside),
            (targets, so_far, outside),
        ):
            for cell, value in zip(cells, values, strict=True):
                if any(reduction.op in PAIRED for reduction in reductions(value)):
                    raise place.error("argmin, argmax and segmented sums cannot stand in a fold.")
                self._add(place, cell, value, where)
        self.drafts[-1].options = context.options
        self.folds.append((self.drafts[first], self.drafts[first + len(names)]))
        for earlier, later in zip(self.drafts[first:], self.drafts[first + 1 :], strict=False):
            later.follows.append(earlier)

    def _is_call(self, value: RuleCall, targets: Sequence[Access], resolver: Resolver) -> bool:
        """Whether a statement calls a kernel, and not just a function of scalars."""
        nodes = (node for expr in (value, *targets) for node in walk(expr))
        has_parts = any(
            isinstance(node, RuleCall) and node.name in (SLICE, SWEEP) for node in nodes
        )
        if function := resolver.functions.get(value.name):
            return has_parts or not function.is_scalar
        if has_parts:
            resolver(RuleCall(value.name, ()))  # An unknown name is the likelier mistake.
        return False

    def _call(self, node: Assignment, call: RuleCall, parts: Parts, context: _Context) -> None:
        function = parts.resolver.functions[call.name]
        if (len(call.args), len(node.targets)) != (len(function.inputs), len(function.outputs)):
            form = f"{', '.join(function.outputs)} = {call.name}({', '.join(function.inputs)})"
            raise node.place.error(f"This call does not fit `{form}`.", call.name)
        pairs = zip((*call.args, *node.targets), (*function.inputs, *function.outputs), strict=True)
        read = [parts.read(raw, function, parameter) for raw, parameter in pairs]
        args, site = [arg for arg, _ in read], Site(function, tuple(n for _, n in read))
        ends = (length for lengths in site.lengths for length in lengths if length)
        context = replace(context, company=(*context.company, *args, *ends))
        written = {target.name for target in node.targets}

        def once(value: Expr, base: str) -> Expr:
            """The body would evaluate `value` many times, and may change what it reads."""
            nodes = self._through_rules(value)
            if any(isinstance(n, Reduce) or getattr(n, "name", "") in written for n in nodes):
                return self._store(base, value, node.place, replace(context, conditions=tests))
            return value

        tests: tuple[Expr, ...] = ()
        first = len(self.drafts)
        for condition in context.conditions:
            tests = *tests, truth(once(condition, "cond"))
        for number, name in enumerate(function.inputs):
            array = function.kernel.arrays.get(name)
            if not (site.lengths[number] or (array and (array.shape or array.is_output))):
                args[number] = once(args[number], name)
        value, options = Call("arguments", tuple(args[: len(call.args)])), dict(context.options)
        for target in args[len(call.args) :]:
            assert isinstance(target, Access)
            self._add(
                node.place, target, value, replace(context, conditions=tests, options=options)
            )
            self.drafts[-1].site = site
            options = {"id_prefix" if key == "id" else key: v for key, v in options.items()}
        for earlier, later in zip(self.drafts[first:], self.drafts[first + 1 :], strict=False):
            later.follows.append(earlier)

    def _without_pairs(self, expr: Expr, place: Place, context: _Context) -> Expr:
        """`argmax` as a value is the index, and a segmented sum is the sum."""
        if not any(r.op in PAIRED for r in reductions(expr)):
            return expr
        if not isinstance(expr, Reduce):
            return map_children(expr, lambda child: self._without_pairs(child, place, context))
        return self._pair(expr, place, context)[expr.op.startswith("arg")]

    def _pair(self, pair: Reduce, place: Place, context: _Context) -> tuple[Expr, Expr]:
        for inner in reductions(pair.body):
            if inner.op in PAIRED:
                raise place.error(f"{inner.op} cannot stand inside another reduction.", inner.op)
        value, other = children(pair.body)

        def over(op: str, body: Expr) -> Expr:
            return Reduce(op, pair.loops, (), body)

        if pair.op.startswith("arg"):
            best = self._store(f"{pair.op[3:]}_value", over(pair.op[3:], value), place, context)
            # Of equal values NumPy takes the first, and loopy the last.
            pick, never = ("max", -_LARGEST_INDEX) if self.loopy else ("min", _LARGEST_INDEX)
            return best, over(pick, Select(compare(value, "==", best), other, Const(never)))
        op, position = pair.op.removeprefix("segmented_"), Var(pair.loops[0])
        starts = over("max", Select(truth(other), position, Const(-_LARGEST_INDEX)))
        inside = compare(position, ">=", self._store("segment_start", starts, place, context))
        total = over(op, Select(inside, value, Const(int(op == "product"))))
        return total, Cast(DType.INT32, over("any", truth(other)))


def name_drafts(drafts: Sequence[Draft]) -> None:
    """Give an id to each statement that has none."""
    taken = {draft.id for draft in drafts}
    for draft in drafts:
        if "id" in draft.options and not draft.id:
            draft.id = draft.options["id"][-1]
            if draft.id in taken:
                raise draft.place.error(f"Two statements have the id {draft.id!r}.", draft.id)
            taken.add(draft.id)
    counts: dict[str, int] = {}
    for draft in drafts:
        base = draft.options.get("id_prefix", ["insn"])[-1]
        while not draft.id:
            count = counts[base] = counts.get(base, -2) + 1
            candidate = base if count < 0 else f"{base}_{count}"
            draft.id = "" if candidate in taken else candidate
        taken.add(draft.id)
