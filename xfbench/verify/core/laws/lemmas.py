"""What is left to prove of a lemma once its laws are checked, and joining the parts of a proof."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel, Lemma
from xfbench.ir.laws import Fold, Repair
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import free_variables
from xfbench.verify.core.laws import require
from xfbench.verify.core.laws.folds import Monoid, coded
from xfbench.verify.core.laws.repair import unrepaired
from xfbench.verify.verdict import Obligation, ObligationKind, Verdict


@dataclass(frozen=True)
class Remainder:
    """If `new` equals `old`, each read in sequence, the lemma holds on the `assumptions`."""

    new: Kernel
    old: Kernel
    obligations: tuple[Obligation, ...]
    assumptions: tuple[str, ...]
    monoids: dict[Fold, Monoid]


def remainder(lemma: Lemma, before: Kernel) -> Remainder:
    """Check the laws by which the lemma's kernel is to equal `before`.

    Raises:
        Unlawful: One of them does not apply.
    """
    new, old = without_rules(lemma.kernel), without_rules(before)
    narrowed = new.with_fixed({n: x for n, x in before.fixed.items() if n not in new.fixed})
    relied_on = {c.expr for c in narrowed.assumptions if free_variables(c.expr)}
    require(relied_on <= {c.expr for c in before.assumptions}, "it assumes more than the kernel")
    obligations, assumptions, monoids = [], list[str](), {}
    for law in (law for law in lemma.laws if isinstance(law, Repair)):
        total = new.assignment(law.statements[0]).target.name
        new, assumed = unrepaired(new, law)
        obligations.append(Obligation(ObligationKind.REPAIR, total, "assumed"))
        assumptions += assumed
    new = new.narrowed_as(before)
    for fold in (law for law in lemma.laws if isinstance(law, Fold)):
        new, old, monoids[fold] = coded(new, old, fold)
        obligations.append(Obligation(ObligationKind.OPERATOR, fold.state[0], "assumed"))
        assumptions.append(
            f"the operator that updates `{fold.state[0]}` is associative and commutative, "
            "and its start is neutral"
        )
    arrays = {n: replace(a, space=Space.AUTO) if a.temporary else a for n, a in new.arrays.items()}
    new = replace(new, arrays=arrays, tags={}, slabs={}, lemma=None)
    return Remainder(new, old, tuple(obligations), tuple(assumptions), monoids)


def joined(verdict: Verdict, left: Remainder, parts: Sequence[Verdict]) -> Verdict:
    """A proof against a lemma's kernel, carried on by the proofs `parts` of what is `left`."""
    assert all(each.status == "proved" for each in (verdict, *parts))
    assumptions = (*verdict.assumptions, *left.assumptions, *parts[0].assumptions)
    return replace(
        verdict,
        reassociated=True,
        assumptions=tuple(dict.fromkeys(assumptions)),
        obligations=(*verdict.obligations, *left.obligations),
    )
