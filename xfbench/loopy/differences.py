"""Notices for the programs whose result is not loopy's, since loopy's is an accident."""

from collections.abc import Iterable, Iterator, Mapping

from xfbench.errors import notify
from xfbench.frontend.text.sets import Domain, parse_domains
from xfbench.frontend.typing.like_loopy import Computed, Inferred
from xfbench.frontend.typing.program import untyped
from xfbench.ir.affine import is_affine_condition
from xfbench.ir.expr import Binary, Call, Cast, Const, Expr, Select, Unary, as_expr, operator_of
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import Family
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import children, free_variables, substitute, walk
from xfbench.ir.types import BOOL, DType
from xfbench.loopy.notes import dialect_of, text_arguments
from xfbench.poly.sets import make_set, split_domain


def declared_domains(kernel: Kernel) -> list[Domain]:
    """The domains that the kernel's text came with."""
    return parse_domains(text_arguments(kernel.history[0].arguments).get("domains", []))


def point_out_differences(kernel: Kernel, sizes: Mapping[str, int]) -> None:
    """Give a notice for each kind of difference that this kernel has, at these sizes."""
    if dialect_of(kernel):
        original = without_rules(kernel.reference)
        values = {**kernel.fixed, **sizes}
        skipped = _skipped(original, declared_domains(kernel), values)
        for found in _cut_literals(original), _rounded_functions(kernel.reference), skipped:
            if message := next(found, None):
                notify(message)


def _cut_literals(original: Kernel) -> Iterator[str]:
    def literals(expr: Expr, divides: bool) -> Iterator[Const]:
        if isinstance(expr, Const) and isinstance(expr.value, float):
            yield from [expr] * (divides or not expr.value.is_integer())
        elif isinstance(expr, Binary | Unary | Select) or (
            isinstance(expr, Cast) and expr.implicit
        ):
            divides = isinstance(expr, Binary) and expr.op == "/"
            for part in (part for part in children(expr) if part.dtype is not BOOL):
                yield from literals(part, divides)

    for statement in original.assignments:
        for literal in (
            literals(statement.value, False) if statement.target.dtype.is_integer else ()
        ):
            yield (
                f"`{statement}` stores an integer, so loopy would read {literal} as one. "
                "Here it is a floating-point number."
            )


def _rounded_functions(original: Kernel) -> Iterator[str]:
    if not (original.typing and (written := untyped(original)) and written.like_loopy):
        return
    types = original.typing.types
    theirs, ours = Inferred(types), Computed(types, DType.FLOAT64)
    for statement in written.program.assignments:
        is_double = types[statement.target.name].real is DType.FLOAT64
        for node in walk(statement.value) if is_double else ():
            is_rounded = isinstance(node, Call) and operator_of(node).family is Family.FLOAT
            if is_rounded and (theirs(node), ours(node)) == (DType.FLOAT32, DType.FLOAT64):
                yield f"`{node}` is computed in float64, where loopy would use float32."


def _skipped(
    original: Kernel, domains: list[Domain], sizes: Mapping[str, complex]
) -> Iterator[str]:
    """In loopy a statement runs only where all the loops of its domains have an iteration."""
    values = {name: as_expr(value) for name, value in sizes.items()}

    def known(conditions: Iterable[Expr], loops: Iterable[str]) -> list[Expr]:
        fixed, names = (substitute(condition, values) for condition in conditions), set(loops)
        return [condition for condition in fixed if is_affine_condition(condition, names)]

    seen = set()
    for statement in original.assignments if values.keys() >= {*original.sizes} else ():
        own = statement.loops
        for domain in (d for d in domains if {*d.loops} & {*own} and {*d.loops} - {*own}):
            if (key := (own, statement.domain, domain.loops)) in seen:
                continue
            seen.add(key)
            here = make_set(own, known(split_domain(statement.domain, original)[0], own), ())
            there = make_set(own, known(domain.conditions, (*own, *domain.loops)), (), domain.loops)
            if first := (here - there).first() if here.bounded else None:
                at = ", ".join(f"{loop}={value}" for loop, value in zip(own, first, strict=True))
                others = [loop for loop in domain.loops if loop not in own]
                tied = (free_variables(c) for c in domain.conditions if free_variables(c) & {*own})
                empty = ", ".join(sorted({*others} & set().union(*tied)) or others)
                yield (
                    f"`{statement}` runs at ({at}), where loopy would skip it, since its domain "
                    f"has no value of {empty} there."
                )


def point_out_aliasing(kernel: Kernel, names: Iterable[str]) -> None:
    """These temporaries share their memory in loopy. Here each has its own."""
    shared, last = set(names), ""
    for statement in without_rules(kernel).assignments:
        for read in statement.reads:
            if read.name in shared and last not in ("", read.name):
                notify(
                    f"In loopy, `{statement}` may read in {read.name!r} what was stored in "
                    f"{last!r}. Here temporaries share no memory.",
                )
                return
        last = statement.target.name if statement.target.name in shared else last
