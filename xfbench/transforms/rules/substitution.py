"""Making and removing substitution rules."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce

from xfbench.errors import TransformError
from xfbench.frontend.typing.rules import FragmentConverter
from xfbench.ir.affine import linear, simplify, tidy
from xfbench.ir.expr import Binary, Cast, Expr, Reduce, RuleCall, Var, is_operation
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand, expand_statement, rules_used
from xfbench.ir.statement import Assignment, Rule, Statement
from xfbench.ir.steps import notice, transform
from xfbench.ir.traverse import (
    accesses,
    free_variables,
    map_children,
    reductions,
    substitute,
    walk,
)
from xfbench.ir.types import INDEX, DType
from xfbench.transforms import placement
from xfbench.transforms.arguments import (
    ArrayName,
    LoopNames,
    Query,
    known_loops,
    known_name,
    name_list,
    new_name,
)
from xfbench.transforms.loops.reindex import prune_tags, rewrite_within
from xfbench.transforms.query import select
from xfbench.transforms.rules.templates import Bindings, Matcher, parse_template
from xfbench.transforms.rules.uses import argument, find_uses, mentions, replace_uses, write_out


class _Extractor:
    """Replaces what matches a template by uses of a rule."""

    def __init__(
        self, kernel: Kernel, name: str, template: Expr, parameters: Sequence[str]
    ) -> None:
        self.name, self.template, self.parameters = name, template, parameters
        self.matcher = Matcher(kernel, parameters)
        self.kernel = kernel
        self.body: Expr | None = None
        # Typing may spell an operator out, as for a negative divisor of uint64 data.
        is_plain = kernel.integers.issuperset(parameters) and not reductions(template)
        self.spelled_out = FragmentConverter(kernel).value(template) if is_plain else None

    def _typed(self, node: Expr, args: Sequence[Expr]) -> Expr:
        """The template in the types of `node`, with the bounds and labels of its reductions."""
        types = {name: arg.dtype for name, arg in zip(self.parameters, args, strict=True)}
        converter = FragmentConverter(self.kernel, types)
        known = {reduction.loops: reduction for reduction in reductions(node)}

        def complete(part: Expr) -> Expr:
            if isinstance(part, Reduce):
                return replace(known[part.loops], body=complete(part.body))
            return map_children(part, complete)

        if node.dtype is INDEX:
            return complete(converter.subscript(self.template))
        value = complete(converter.value(self.template, node.dtype))
        # In an index, arithmetic on narrow data has 64 bits, which the template alone does not say.
        wrapping = {part.dtype for part in walk(value) if is_operation(part, "+", "-", "*")}
        wrapping -= {part.dtype for part in walk(node) if is_operation(part, "+", "-", "*")}
        if node.dtype is DType.INT64 and wrapping - {INDEX} and not reductions(node):
            return converter.wide(self.template, node.dtype)
        return value

    def _call(self, node: Expr, bindings: Bindings) -> Expr | None:
        """A use of the rule, unless the first match gave it other types."""
        args = [bindings[parameter] for parameter in self.parameters]
        body = self._typed(node, args)
        self.body = self.body or body
        visited = tuple(arg if arg == node else self.visit(arg) for arg in args)
        return RuleCall(self.name, visited, body.dtype) if body == self.body else None

    def visit(self, node: Expr) -> Expr:
        template = self.template
        if isinstance(node, Cast) and node.implicit:
            return map_children(node, self.visit)
        if isinstance(template, Binary) and template.op in ("+", "*"):
            for bindings, rest in self.matcher.match_some(template, node, {}):
                if result := self._call(node, bindings):
                    others = [reduce(partial(Binary, template.op), rest)] if rest else []
                    return reduce(partial(Binary, template.op), map(self.visit, others), result)
        else:
            for bindings in self.matcher.match(template, node, {}):
                if result := self._call(node, bindings):
                    return result
        own = {name: Var(name) for name in self.parameters}
        if node == self.spelled_out and (result := self._call(node, own)):
            return result
        if isinstance(node, Reduce):
            return replace(node, body=self.visit(node.body))
        return map_children(node, self.visit)


@transform
def extract_subst(
    kernel: Kernel,
    subst_name: str,
    template: str,
    parameters: str | Iterable[str] = (),
    within: Query = None,
) -> Kernel:
    """Name an expression as a rule, wherever it occurs.

    Args:
        subst_name: The name of the rule.
        template: The expression, such as `"a[p]*b[p]"`. Sums and products match in any order.
        parameters: The names in the template that match anything.
        within: Only the statements that this query matches.

    Example:
        `extract_subst(k, "f", "sqrt(a[p])", "p")` turns

            o[i] = sqrt(a[i]) + sqrt(a[i + 1])

        into

            f(p) := sqrt(a[p])
            o[i] = f(i) + f(i + 1)
    """
    name = new_name(subst_name, kernel.names())
    taken = {name, *kernel.arrays, *kernel.rules}
    names = [new_name(parameter, taken) for parameter in name_list(parameters, "parameters")]
    pattern = tidy(parse_template(template, kernel, names), kernel.integers.difference(names))
    if unused := [parameter for parameter in names if parameter not in free_variables(pattern)]:
        raise TransformError(f"The template {template!r} does not mention {unused[0]!r}.")
    extractor = _Extractor(kernel, name, pattern, names)
    loops = free_variables(pattern).difference(names)

    def on_statement(statement: Statement) -> Statement:
        if statement.kind != "assign":
            return statement
        indices = tuple(map(extractor.visit, statement.target.indices))
        statement = replace(statement, target=replace(statement.target, indices=indices))
        return statement.with_value(extractor.visit(statement.value))

    def on_rule(rule: Rule) -> Rule:
        hides = loops.intersection(rule.parameters)
        return rule if hides else replace(rule, body=extractor.visit(rule.body))

    ids = {statement.id for statement in select(kernel, within)}
    result = rewrite_within(kernel, ids, on_statement, on_rule)
    if extractor.body is None:
        raise TransformError(f"Nothing in the statements chosen matches `{pattern}`.")
    return replace(result, rules={**result.rules, name: Rule(name, tuple(names), extractor.body)})


@transform
def expand_subst(kernel: Kernel, within: Query = None) -> Kernel:
    """Write out the uses of rules.

    Args:
        within: Only the statements that this query matches.

    Example:
        With `f(p) := sqrt(a[p])`, `expand_subst(k)` turns

            o[i] = f(i) + f(i + 1)

        into

            o[i] = sqrt(a[i]) + sqrt(a[i + 1])
    """
    ids = {statement.id for statement in select(kernel, within)}
    return write_out(kernel, ids, list(kernel.rules))


def _as_rule(kernel: Kernel, writer: Assignment, extra: Sequence[str], taken: set[str]) -> Rule:
    """The rule that gives what `writer` stores, from the indices and the loops `extra`."""
    value = writer.value
    if any(mentions(kernel, rule, writer.loops) for rule in rules_used(value, kernel.rules)):
        value = expand(value, kernel, writer.loops)
    if isinstance(value, Cast) and kernel.stated_type(writer.target.name):
        value = replace(value, implicit=False)
    indices, parameters = [*writer.target.indices, *map(Var, extra)], []
    for number in range(len(indices)):
        form = linear(indices[number])
        units = [n for n in writer.loops if abs(form.terms.get(Var(n), 0)) == 1]
        parameter = fresh_name(units[-1] if units else "index", taken)
        parameters.append(parameter)
        if units:
            sign = form.terms[Var(units[-1])]
            solved = {
                units[-1]: simplify(Var(units[-1]) + sign * (Var(parameter) - indices[number]))
            }
            value = substitute(value, solved)
            indices = [substitute(index, solved) for index in indices]
    name = fresh_name(f"{writer.target.name}_subst", taken)
    return Rule(name, tuple(parameters), tidy(value, kernel.integers.union(parameters)))


def _definition(kernel: Kernel, earlier: Sequence[int], place: int) -> Assignment:
    """The last of the assignments at `earlier`, if the reader at `place` can see no other."""
    writer = kernel.assignment(kernel.statements[earlier[-1]].id)
    name = writer.target.name
    later = [n for n in placement.writers(kernel, [name]) if n >= place]
    around = set(placement.shared_between(kernel, earlier[-1], place))
    carried = any(not around.issuperset(placement.shared_between(kernel, n, place)) for n in later)
    if carried or any(read.name == name for read in expand_statement(writer, kernel).reads):
        raise TransformError(
            f"Statement {kernel.statements[place].id!r} reads values of {name!r} that several "
            "assignments or iterations build up, and one rule cannot stand for those."
        )
    return writer


def _without_array(kernel: Kernel, name: str) -> Kernel:
    for place in reversed(placement.writers(kernel, [name])):
        kernel = placement.remove(kernel, place)
    return prune_tags(replace(kernel, arrays={n: a for n, a in kernel.arrays.items() if n != name}))


@transform
def assignment_to_subst(
    kernel: Kernel,
    lhs_name: ArrayName,
    extra_arguments: LoopNames = (),
    within: Query = None,
    force_retain_argument: bool = False,
) -> Kernel:
    """Turn the assignment to a temporary into a rule, so that each use computes the value anew.

    A read takes the value from the nearest assignment before it. A temporary that nothing reads
    any more is removed.

    Args:
        lhs_name: The temporary or array.
        extra_arguments: Loops that become parameters of the rule, after the indices.
        within: Only the reads in the statements that this query matches.
        force_retain_argument: Has no effect: an argument is always kept, as it is a result.

    Example:
        `assignment_to_subst(k, "t")` turns

            t[i] = 2*a[i]
            o[j] = t[j] + t[j + 1]

        into

            t_subst(i_0) := 2*a[i_0]
            o[j] = t_subst(j) + t_subst(j + 1)
    """
    name = known_name(lhs_name, "array", kernel.arrays)
    extra, taken = known_loops(kernel, extra_arguments), kernel.names()
    rules: dict[str, Rule] = {}
    for reader in select(kernel, within):
        place = placement.index_of(kernel, reader.id)
        uses = [use for use in find_uses(kernel, name, [reader.id]) if not use.is_write]
        earlier = [number for number in placement.writers(kernel, [name]) if number < place]
        if not uses:
            continue
        if not earlier:
            raise TransformError(f"No assignment to {name!r} comes before statement {reader.id!r}.")
        writer = _definition(kernel, earlier, place)
        if writer.id not in rules:
            rules[writer.id] = _as_rule(kernel, writer, extra, taken)
        rule = rules[writer.id]
        kernel = replace(kernel, rules={**kernel.rules, rule.name: rule})
        call = rule(*map(argument, range(len(uses[0].args))), *map(Var, extra))
        needed = free_variables(expand(call, kernel)).intersection(kernel.loops)
        if absent := sorted(loop for loop in needed if any(loop not in u.loops for u in uses)):
            raise TransformError(
                f"What {writer.id!r} stores depends on {absent[0]!r}, which neither the indices "
                f"of {name!r} nor the loops of {reader.id!r} give."
            )
        kernel = replace_uses(kernel, name, dict.fromkeys(uses, call))
    if not rules:
        raise TransformError(f"None of the statements chosen reads {name!r}.")
    reads = [access for s in kernel.statements for access in expand_statement(s, kernel).reads]
    reads += [access for rule in kernel.rules.values() for access in accesses(rule.body)]
    if not kernel.arrays[name].temporary:
        notice(f"{name!r} is an argument, so it is still written.")
    elif all(access.name != name for access in reads):
        return _without_array(kernel, name)
    return kernel
