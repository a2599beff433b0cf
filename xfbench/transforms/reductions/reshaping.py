"""Reshaping reductions: nesting their loops, and moving factors out of sums."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce, wraps
from typing import Any, cast

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.expr import (
    Cast,
    Constraint,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Unary,
    Var,
    combine,
    convert,
    literal,
    operands,
)
from xfbench.ir.instructions import narrowest
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.names import canonical
from xfbench.ir.rules import expand, expand_statement
from xfbench.ir.statement import Rule, Statement, assignments
from xfbench.ir.steps import REGISTRY, Entry, F, notice, transform
from xfbench.ir.traverse import accesses, free_variables, map_children, reductions, rewrite
from xfbench.poly.sets import from_set, hull, make_set, relaxed
from xfbench.transforms import placement
from xfbench.transforms.arguments import LoopNames, Query, known_loops, new_name
from xfbench.transforms.loops.reindex import reorder, rewrite_within
from xfbench.transforms.memory.footprint import DataBounds
from xfbench.transforms.query import select
from xfbench.transforms.reductions.factors import (
    chain_of,
    fraction_of,
    is_harmless,
    nonempty,
    over,
    product_of,
)


def _shadow(kernel: Kernel, reduction: Reduce, inner: Sequence[str]) -> list[Expr]:
    """What the constraints on `inner` imply for the reduction's other loops."""
    data = DataBounds(kernel)
    conditions = [c.expr for c in reduction.domain]
    usable = data.affine(conditions, reduction.loops)
    outer = [loop for loop in reduction.loops if loop not in inner]
    names = {name for condition in usable for name in free_variables(condition)}
    params = [*kernel.sizes, *sorted(names.difference(reduction.loops, kernel.sizes))]
    points = make_set(outer, usable, params, inner)
    own = [c for c in usable if not free_variables(c).intersection(inner)]
    implied = from_set(hull(relaxed(points)), outer, make_set(outer, own, params))
    return [data.reveal(c) for c in implied if free_variables(c).intersection(outer)]


def nested(kernel: Kernel, reduction: Reduce, inner: Collection[str]) -> Reduce:
    """`reduction` as one over its other loops, of one over `inner`."""
    ours = tuple(loop for loop in reduction.loops if loop in inner)
    theirs = tuple(loop for loop in reduction.loops if loop not in inner)
    if not (ours and theirs):
        return reduction

    def is_inner(expr: Expr) -> bool:
        return bool(free_variables(expand(expr, kernel)).intersection(ours))

    domain = [Constraint(p, c.step) for c in reduction.domain for p in operands(c.expr, "and")]
    outer_domain = [c for c in domain if not is_inner(c.expr)]
    outer_domain += kernel.new_constraints(_shadow(kernel, reduction, ours))
    body = Reduce(
        reduction.op,
        ours,
        tuple(c for c in domain if is_inner(c.expr)),
        reduction.body,
        tuple(label for label in reduction.labels if is_inner(label[1])),
    )
    labels = tuple(label for label in reduction.labels if not is_inner(label[1]))
    return Reduce(reduction.op, theirs, tuple(outer_domain), body, labels)


def _reductions_over(kernel: Kernel, statement: Statement, loops: Collection[str]) -> list[Reduce]:
    found = expand_statement(statement, kernel).reductions
    return [reduction for reduction in found if set(loops) <= set(reduction.loops)]


def holders(kernel: Kernel, within: object, inames: object) -> tuple[list[str], list[str]]:
    """The loops that `inames` names, and the ids of the statements that reduce over them all."""
    loops = known_loops(kernel, inames)
    if not loops:
        raise TransformError("Name at least one loop of a reduction.")
    ids = [s.id for s in select(kernel, within) if _reductions_over(kernel, s, loops)]
    if not ids:
        raise TransformError(f"No reduction runs over {' and '.join(map(repr, loops))}.")
    return loops, ids


def _change(
    kernel: Kernel, ids: Collection[str], loops: Collection[str], change: Callable[[Reduce], Expr]
) -> Kernel:
    """Apply `change` to each reduction over `loops` in these statements and their rules."""

    def visit(node: Expr) -> Expr:
        return change(node) if isinstance(node, Reduce) and set(loops) <= set(node.loops) else node

    return rewrite_within(
        kernel,
        ids,
        lambda s: s.with_value(rewrite(s.value, visit)) if s.kind == "assign" else s,
        lambda rule: replace(rule, body=rewrite(rule.body, visit)),
    )


def _split(kernel: Kernel, inames: object, within: object, inward: bool) -> Kernel:
    loops, ids = holders(kernel, within, inames)

    def inner(reduction: Reduce) -> list[str]:
        return [loop for loop in reduction.loops if (loop in loops) == inward]

    statements = list(kernel.statements)
    for place in (placement.index_of(kernel, statement_id) for statement_id in ids):
        for reduction in _reductions_over(kernel, statements[place], loops):
            ours = [loop for loop in statements[place].nest if loop in reduction.loops]
            order = sorted(ours, key=inner(reduction).__contains__)
            # The fetches that stand in the reduction's loops follow it.
            for number in placement.run_inside(kernel, place, statements[place].loops):
                statements[number] = reorder(statements[number], order)
    ordered = replace(kernel, statements=tuple(statements))
    return _change(ordered, ids, loops, lambda node: nested(kernel, node, inner(node)))


@transform
def split_reduction_inward(kernel: Kernel, inames: LoopNames, within: Query = None) -> Kernel:
    """Make some loops of a reduction an inner reduction of their own.

    Args:
        inames: The loops of the inner reduction.
        within: Only the statements that this query matches.

    Example:
        `split_reduction_inward(k, "i")` turns

            o[0] = sum([i, j], a[i, j])

        into

            o[0] = sum(j, sum(i, a[i, j]))
    """
    return _split(kernel, inames, within, inward=True)


@transform
def split_reduction_outward(kernel: Kernel, inames: LoopNames, within: Query = None) -> Kernel:
    """Make some loops of a reduction an outer reduction of their own.

    Args:
        inames: The loops of the outer reduction.
        within: Only the statements that this query matches.

    Example:
        `split_reduction_outward(k, "i")` turns

            o[0] = sum([i, j], a[i, j])

        into

            o[0] = sum(i, sum(j, a[i, j]))
    """
    return _split(kernel, inames, within, inward=False)


@transform
def hoist_invariant_multiplicative_terms_in_sum_reduction(
    kernel: Kernel, reduction_inames: LoopNames, within: Query = None
) -> Kernel:
    """Move the factors and divisors that do not depend on a sum's loops out of the sum.

    Where the sum may be empty, a factor that could then divide by zero or read outside an array
    is computed only if there are terms.

    Args:
        reduction_inames: The loops of the sum. If it has others too, these are split inward first.
        within: Only the statements that this query matches.

    Example:
        `hoist_invariant_multiplicative_terms_in_sum_reduction(k, "j")` turns

            o[i] = sum(j, w[i]*a[i, j])

        into

            o[i] = w[i]*sum(j, a[i, j])
    """
    loops, ids = holders(kernel, within, reduction_inames)
    found = [r for name in ids for r in _reductions_over(kernel, kernel.statement(name), loops)]
    if all(reduction.op != "sum" for reduction in found):
        raise TransformError(f"The reduction over {loops[0]!r} is a {found[0].op}, not a sum.")
    if any(len(reduction.loops) > len(loops) for reduction in found):
        kernel = _split(kernel, loops, within, inward=True)

    def varies(factor: Expr) -> bool:
        written_out = expand(factor, kernel)
        # A fetch that stands in one of the loops gives its temporary new values there.
        writers = kernel.writers(*(read.name for read in accesses(written_out)))
        refilled = {loop for writer in writers for loop in writer.loops}
        return bool(refilled.union(free_variables(written_out)).intersection(loops))

    def hoist(reduction: Reduce) -> Expr:
        if reduction.op != "sum":
            return reduction
        if isinstance(reduction.body, Unary) and reduction.body.op == "-":
            positive = replace(reduction, body=reduction.body.operand)
            fixed = not all(varies(f) for part in fraction_of(positive.body, varies) for f in part)
            return Unary("-", hoist(positive) if fixed else positive)
        dtype, (factors, divisors) = reduction.dtype, fraction_of(reduction.body, varies)
        if all(map(varies, [*factors, *divisors])):
            notice(f"Every factor of `{reduction}` changes from term to term, so nothing moves.")
            return reduction
        tests = nonempty(kernel, reduction)
        invariant = [factor for factor in factors if not varies(factor)]
        below = [divisor for divisor in divisors if not varies(divisor)]
        if tests is None:
            invariant = [factor for factor in invariant if is_harmless(kernel, factor)]
            below = [d for d in below if is_harmless(kernel, over(literal(1, dtype), [d]))]
        if not (invariant or below):
            notice(f"Data decides whether `{reduction}` has terms, so its factors stay inside.")
            return reduction
        body = product_of([f for f in factors if f not in invariant], dtype)
        body = over(body, [divisor for divisor in divisors if divisor not in below])
        if isinstance(body, Cast) and body.dtype.is_complex and body.operand.dtype.is_float:
            # Real terms need no complex sum.
            body = convert(body.operand, body.dtype.real)
        total = convert(replace(reduction, body=body), reduction.dtype)
        value = over(product_of(invariant, dtype) * total if invariant else total, below)
        moved = [*invariant, *(over(literal(1, dtype), [divisor]) for divisor in below)]
        if not tests or all(is_harmless(kernel, factor, tests) for factor in moved):
            return value
        return Select(reduce(partial(combine, "all"), tests), value, literal(0, reduction.dtype))

    return _change(kernel, ids, loops, hoist)


def _outer_sums(expr: Expr) -> list[Reduce]:
    sums = [reduction for reduction in reductions(expr) if reduction.op == "sum"]
    inner = [nested_sum for outer in sums for nested_sum in reductions(outer.body)]
    return [reduction for reduction in sums if reduction not in inner]


def _factors(kernel: Kernel, within: object) -> list[Expr]:
    """The factors of the outermost sums of the statements that `within` matches."""
    chosen = assignments(select(kernel, within))
    sums = [found for statement in chosen for found in _outer_sums(statement.value)]
    if not sums:
        raise TransformError("There is no sum in the statements chosen.")
    return [factor for reduction in sums for factor in chain_of(reduction.body, "*")]


def _chosen_factors(
    kernel: Kernel, within: object, loops: Sequence[str], texts: object
) -> list[Expr]:
    factors = _factors(kernel, within)
    if texts is None:
        others = set(kernel.loops).difference(loops)
        return [f for f in factors if not others.intersection(free_variables(expand(f, kernel)))]
    listed = [canonical(text) for text in (texts if isinstance(texts, list) else [texts])]
    known = {"".join(str(factor).split()): factor for factor in factors}
    for text in listed:
        if "".join(str(text).split()) not in known:
            raise TransformError(unknown_name("factor", text, set(map(str, factors))))
    return [known["".join(str(text).split())] for text in listed]


def _with_rules(kernel: Kernel, rules: Iterable[Rule]) -> Kernel:
    return replace(kernel, rules={**kernel.rules, **{rule.name: rule for rule in rules}})


def _accepting_callables(recorded: F) -> F:
    """Turn a callable `terms_filter` into the texts of the factors that it picks."""

    @wraps(recorded)
    def resolved(*args: Any, **kwargs: Any) -> Kernel:
        names = ("kernel", "within", "subst_name", "arguments", "terms_filter")
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        kernel, keep = given.get("kernel"), given.get("terms_filter")
        if isinstance(kernel, Kernel) and callable(keep):
            texts = [
                str(factor) for factor in _factors(kernel, given.get("within")) if keep(factor)
            ]
            args, kwargs = args[:4], {**kwargs, "terms_filter": texts}
        return recorded(*args, **kwargs)

    REGISTRY[recorded.__name__] = Entry(resolved, creates=False)
    return cast(F, resolved)


@_accepting_callables
@transform
def extract_multiplicative_terms_in_sum_reduction_as_subst(
    kernel: Kernel,
    within: Query,
    subst_name: str,
    arguments: LoopNames,
    terms_filter: Iterable[str] | Callable[[Expr], bool] | None = None,
) -> Kernel:
    """Name the product of some factors of the outermost sum as a rule.

    Args:
        within: The statement that holds the sum. None stands for all.
        subst_name: The name of the rule.
        arguments: The loops that become its parameters.
        terms_filter: The factors as text, or a function that is asked about each. By default,
            those that depend on no loop but `arguments`.

    Example:
        `extract_multiplicative_terms_in_sum_reduction_as_subst(k, None, "f", "j")` turns

            o[i] = sum(j, a[i, j]*w[j]*x[j])

        into

            f(j) := w[j]*x[j]
            o[i] = sum(j, a[i, j]*f(j))
    """
    name, loops = new_name(subst_name, kernel.names()), known_loops(kernel, arguments)
    chosen = _chosen_factors(kernel, within, loops, terms_filter)
    if not chosen:
        factors = ", ".join(f"`{factor}`" for factor in _factors(kernel, within))
        raise TransformError(f"None of the factors of the sum is chosen. They are {factors}.")
    bodies: dict[Expr, None] = {}

    def visit(node: Expr, scope: tuple[str, ...]) -> Expr:
        if not isinstance(node, Reduce):
            return map_children(node, lambda child: visit(child, scope))
        if node.op != "sum":
            return replace(node, body=visit(node.body, scope + node.loops))
        factors = chain_of(node.body, "*")
        if not any(factor in chosen for factor in factors):
            return node
        if absent := [loop for loop in loops if loop not in scope + node.loops]:
            raise TransformError(f"The sum `{node}` does not stand in the loop {absent[0]!r}.")
        body = product_of([f for f in factors if f in chosen], node.dtype)
        # A half is named before it is widened, so that a tile of it has 16 bits.
        body = narrowest(body) if narrowest(body).dtype.is_half else body
        bodies[body] = None
        rest = [factor for factor in factors if factor not in chosen]
        call = convert(RuleCall(name, tuple(map(Var, loops)), body.dtype), node.dtype)
        return replace(node, body=product_of(rest, node.dtype) * call if rest else call)

    changed = [s.with_value(visit(s.value, s.loops)) for s in assignments(select(kernel, within))]
    if len(bodies) > 1:
        raise TransformError("The sums have different such factors. Choose one with `within`.")
    return _with_rules(
        kernel.with_statements(changed), [Rule(name, tuple(loops), next(iter(bodies)))]
    )


@transform
def reduction_arg_to_subst_rule(
    kernel: Kernel, inames: LoopNames, insn_match: Query = None, subst_rule_name: str | None = None
) -> Kernel:
    """Name what a reduction runs over as a rule, so that it can be precomputed.

    Args:
        inames: All the loops of the reduction. They become the rule's parameters.
        insn_match: Only the statements that this query matches.
        subst_rule_name: The name of the rule. By default `red_k_arg` for a loop `k`.

    Example:
        `reduction_arg_to_subst_rule(k, "i")` turns

            o[0] = sum(i, sum(j, a[i, j]))

        into

            red_i_arg(i) := sum(j, a[i, j])
            o[0] = sum(i, red_i_arg(i))
    """
    loops, ids = holders(kernel, insn_match, inames)
    taken = kernel.names()
    base = f"red_{'_'.join(loops)}_arg"
    if subst_rule_name is not None:
        base = new_name(subst_rule_name, {*taken})
    made: dict[Expr, Rule] = {}

    def visit(node: Expr) -> Expr:
        if not (isinstance(node, Reduce) and set(node.loops) == set(loops)):
            return node
        if node.body not in made:
            made[node.body] = Rule(fresh_name(base, taken), tuple(loops), node.body)
        return replace(node, body=made[node.body](*map(Var, loops)))

    changed = [s.with_value(rewrite(s.value, visit)) for s in map(kernel.assignment, ids)]
    if not made:
        raise TransformError(
            f"No statement holds a reduction over just {', '.join(loops)}. "
            "Use split_reduction_outward, or expand_subst if it is inside a rule."
        )
    return _with_rules(kernel.with_statements(changed), made.values())
