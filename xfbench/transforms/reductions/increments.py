"""Taking a common factor out of the increments of a temporary."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from operator import and_

from xfbench.errors import TransformError
from xfbench.ir.expr import Access, Binary, Const, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment
from xfbench.ir.steps import transform
from xfbench.ir.traverse import accesses, free_variables, reductions, rewrite, substitute
from xfbench.transforms.arguments import TemporaryNames, whole_number
from xfbench.transforms.memory.storage import named_arrays
from xfbench.transforms.reductions.factors import chain_of, product_of


def _terms(update: Assignment) -> list[list[Expr]]:
    """The factors of each term that `update` adds to its target."""
    terms = chain_of(update.value, "+")
    rest = [term for term in terms if term != update.target]
    reads = sum(read.name == update.target.name for read in update.reads)
    if len(rest) != len(terms) - 1 or reads > 1:
        raise TransformError(f"`{update}` neither sets its target to 0 nor adds to it.")
    return [chain_of(term, "*") for term in rest]


@transform
def collect_common_factors_on_increment(
    kernel: Kernel, var_name: TemporaryNames, vary_by_axes: int | Iterable[int] = ()
) -> Kernel:
    """Leave out of all that is added to a temporary the factors that its readers can apply.

    The proof does not follow this step, and says unknown: `check` the result.

    Args:
        var_name: The temporary, which is only set to 0 and added to.
        vary_by_axes: The axes along which a factor may differ.

    Example:
        `collect_common_factors_on_increment(k, "s")` turns

            s = 0
            for j
              s = s + w[i]*a[i, j]
            o[i] = s

        into

            s = 0
            for j
              s = s + a[i, j]
            o[i] = w[i]*s
    """
    kernel, (array, *others) = without_rules(kernel), named_arrays(kernel, var_name, True)
    listed = vary_by_axes if isinstance(vary_by_axes, list | tuple) else [vary_by_axes]
    axes = [whole_number(axis, "An axis", 0) for axis in listed]
    if others or any(axis >= len(array.shape) for axis in axes):
        raise TransformError("Name one temporary, and only axes that it has.")
    users = [s for s in kernel.assignments if any(a.name == array.name for a in s.accesses)]
    starts = [s for s in users if isinstance(s.value, Const) and not s.value.value]
    updates = {s: _terms(s) for s in users if s.assigns(array.name) and s not in starts}
    # Along these loops a factor may differ, since each of their iterations has a sum of its own.
    steady = set(kernel.loops).intersection(*(user.loops for user in users))
    for update in updates:
        steady -= free_variables(update.target)

    def general(factor: Expr, update: Assignment) -> Expr | None:
        """`factor` in terms of the element's indices, if it is the same for all its terms."""
        indices = ((axis, update.target.indices[axis]) for axis in axes)
        own = {index.name: Var(f"#{axis}") for axis, index in indices if isinstance(index, Var)}
        varies = free_variables(factor).intersection(kernel.loops) - steady - own.keys()
        changes = any(read.name in kernel.written for read in accesses(factor))
        return None if varies or changes or reductions(factor) else substitute(factor, own)

    counts = [
        Counter(filter(None, (general(factor, update) for factor in term)))
        for update, terms in updates.items()
        for term in terms
    ]
    common = reduce(and_, counts) if counts else Counter()
    if not common:
        raise TransformError(f"What is added to {array.name!r} has no common factor to take out.")

    def lightened(update: Assignment) -> Assignment:
        value: Expr = update.target
        for term in updates[update]:
            left, kept = Counter(common), []
            for factor in term:
                if (key := general(factor, update)) and left[key] > 0:
                    left[key] -= 1
                else:
                    kept.append(factor)
            value = Binary("+", value, product_of(kept, array.dtype))
        return replace(update, value=value)

    def scaled(node: Expr) -> Expr:
        if not (isinstance(node, Access) and node.name == array.name):
            return node
        indices = {f"#{axis}": index for axis, index in enumerate(node.indices)}
        return product_of([*(substitute(f, indices) for f in common.elements()), node], node.dtype)

    readers = (user for user in users if not user.assigns(array.name))
    changed = (reader.map_exprs(lambda expr: rewrite(expr, scaled)) for reader in readers)
    return kernel.with_statements([*map(lightened, updates), *changed])
