"""The obligations of a kernel, and the only way to the verdict "proved"."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import Literal

from xfbench.caching import cached
from xfbench.ir import expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import OPERATORS
from xfbench.ir.traverse import children
from xfbench.ir.wellformed import faults
from xfbench.lowering.emitted import Code
from xfbench.lowering.program import Program
from xfbench.verify.core import races, safety
from xfbench.verify.core.conditions import BOUND
from xfbench.verify.core.emitted.schedule import Audit
from xfbench.verify.core.equivalence import COMPARED, Induction, outputs
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.indices import affine_view
from xfbench.verify.core.joins import unjoined
from xfbench.verify.core.layouts import keeps_elements_apart
from xfbench.verify.core.model import Claims, View
from xfbench.verify.core.notes import REASSOCIATED, Caveat, Gap, Note, Rounding
from xfbench.verify.core.rewriting import REWRITINGS, Unshown
from xfbench.verify.core.sides import NO_TEXTS, Lowered, Original, Texts
from xfbench.verify.verdict import Obligation, Progress, Verdict
from xfbench.verify.verdict import ObligationKind as Kind

Check = Literal[
    "bounds", "sharing", "written", "outputs", "statements", "schedule", "barriers", "waits"
]
#: An obligation's kind and subject, and a check that it takes. It may take several.
Task = tuple[Kind, str, Check]

_ON_RACES: tuple[Check, ...] = ("sharing", "barriers", "waits")
_STATEMENTS = ("assign", "lbarrier", "gbarrier", "nop")
_NODES = (expr.Const, expr.Var, expr.Access, expr.Select, expr.Cast, expr.Reduce)


class Proof:
    """That `code` is safe, and leaves in every argument what `reference` does.

    The caller chooses which checks to attempt, in which order and under which rewriting. None of
    that can make a wrong kernel proved, since `verdict` asks for every task.
    """

    def __init__(
        self,
        reference: Kernel,
        program: Program,
        code: Code | None,
        texts: tuple[Texts, Texts] = (NO_TEXTS, NO_TEXTS),
        view: View | None = None,
        claims: Mapping[str, Claims] | None = None,
        granted: tuple[Caveat, ...] = (),
        emitted: Program | None = None,
    ) -> None:
        params = tuple(dict.fromkeys((*reference.sizes, *program.kernel.sizes, BOUND)))
        self.new = Lowered(program, params, view or View(), texts[0], claims)
        self.old = Original(reference, params, view or View(), texts[1])
        self.code, self._texts, self._flows = code, texts, Flows(self.old)
        self._again = partial(
            Proof, reference, program, code, claims=claims, granted=granted, emitted=emitted
        )
        #: The program that `code` was made from, if `program` only stands for it.
        self._reference, self._program, self._emitted = reference, program, emitted
        #: What must hold for `texts` to mean what the statements do.
        self._granted = granted
        self.sharings = cache(partial(races.sharings, self.new))
        #: What each task that was taken up has left. It is in `_finished` if that is all.
        self._notes: dict[Task, list[Note]] = {}
        self._finished: set[Task] = set()
        self._assumed: dict[int, Caveat] = {}

    def rewritten(self, name: str) -> Proof | None:
        """A new proof, after one of `REWRITINGS`. None if that changes nothing."""
        unshown = Unshown()
        texts = REWRITINGS[name](self.new, unshown), REWRITINGS[name](self.old, unshown)
        granted = tuple(
            Caveat(f"{dtype} values of loops and sizes, such as `{value}`, do not overflow")
            for dtype, value in unshown.items()
        )
        return self._again(texts, granted=granted) if any(texts) else None

    def unjoined(self) -> Proof | None:
        """A new proof, with two affine loops for each join of loops whose length is a size."""
        if self._emitted or (found := unjoined(self._program)) is None:
            return None
        return Proof(self._reference, found, self.code, emitted=self._program)

    def viewed(self) -> Proof | None:
        """A new proof, with affine indices for some that are not. None if there are none."""
        view = affine_view(self.new, self.old)
        return self._again(self._texts, view) if view.accesses else None

    def claiming(self, claims: Mapping[str, Claims]) -> Proof:
        """A new proof, in which the statements with these ids make other claims."""
        return self._again(self._texts, self.new.view, claims=claims)

    @cached_property
    def unsupported(self) -> str | None:
        """A construct that no check is made for. With one, there is no proof."""
        for statement in (*self.new.kernel.statements, *self.old.kernel.statements):
            if statement.kind not in _STATEMENTS:
                return f"a statement of the kind {statement.kind!r}"
            if node := next(filter(None, map(_unsupported, statement.expressions)), None):
                return repr(node)
        for array in self.new.kernel.arrays.values():
            if not keeps_elements_apart(array):
                return f"the layout of `{array.name}`, in which elements may share an address"
        # Every check takes the types of the nodes as they are.
        return next((f"an ill-formed kernel: {fault}" for fault in faults(self.new.kernel)), None)

    @cached_property
    def tasks(self) -> list[Task]:
        """All that is owed."""
        new, owed = self.new, list[Task]()
        for array, uses in new.uses.items():
            owed.append((Kind.BOUNDS, array, "bounds"))
            if new.arrays[array].temporary and not all(use.writes for use in uses):
                owed.append((Kind.INITIALISATION, array, "written"))
                # Where data decides whether it is written, only the comparison can tell.
                owed.append((Kind.INITIALISATION, array, "outputs"))
        for array in new.writers:
            owed += [(Kind.RACES, array, check) for check in _ON_RACES]
            owed.append((Kind.EMITTED_CODE, array, "statements"))
        owed += [(kind, array, "outputs") for array in outputs(new, self.old) for kind in COMPARED]
        return [*owed, (Kind.EMITTED_CODE, "", "schedule")]

    @cached_property
    def _audit(self) -> Audit:
        assert self.code is not None
        own = self._emitted and Lowered(self._emitted, self.new.params, View())
        return Audit(self.code, own or self.new)

    def _run(self, check: Check, array: str) -> Iterator[Note]:
        match check:
            case "bounds":
                return safety.out_of_bounds(self.new, array)
            case "written":
                return safety.unwritten_reads(self.new, self._flows, array, certain=True)
            case "sharing":
                return races.noted(races.beyond_barriers(self.new, array, self.sharings(array)))
            case "statements":
                return self._audit.statements(array)
            case "schedule":
                return self._audit.schedule()
            case "barriers":
                return races.noted(self._audit.unfenced(self.sharings(array)))
            case "waits":
                return self._audit.unwaited(array)
        raise ValueError(check)

    def attempt(self, check: Check) -> Iterator[Gap]:
        """Make one check for each of its subjects, as far as the gaps are asked for."""
        for task in (task for task in self.tasks if task[2] == check):
            notes = self._notes[task] = []
            self._finished.discard(task)
            for note in self._run(check, task[1]):
                notes.append(note)
                if isinstance(note, Gap):
                    yield note
            self._finished.add(task)

    def compare(self, loose: Collection[str], only_live: bool) -> list[Gap]:
        """Make the check "outputs", as `Induction` describes. It replaces any earlier attempt."""
        found = Induction(self.new, self.old, self._flows, loose, only_live).run()
        gaps = [note for _, _, note in found if isinstance(note, Gap)]
        tasks = [task for task in self.tasks if task[2] == "outputs"]
        self._notes |= {task: [] for task in tasks}
        for kind, array, note in found:
            self._notes.setdefault((kind, array, "outputs"), []).append(note)
        # Each part of an induction rests on the others.
        self._finished = self._finished - {*tasks} if gaps else self._finished | {*tasks}
        return gaps

    def assume(self, gap: safety.OutOfBounds, how: str = "") -> None:
        """Take an access to be in bounds, and say so in the verdict. `how` adds to the words."""
        if not gap.is_sure:
            text = f"the indices into `{gap.use.access.name}` are in range{how}"
            self._assumed[id(gap)] = Caveat(text)

    def _left(self, task: Task) -> list[Note]:
        return [self._assumed.get(id(note), note) for note in self._notes.get(task, ())]

    def _progress(self, tasks: list[Task]) -> Progress:
        notes = [note for task in tasks for note in self._left(task) if note != REASSOCIATED]
        if any(isinstance(note, Gap) for note in notes):
            return "failed"
        if not self._finished.issuperset(tasks):
            return "open"
        return "assumed" if notes else "discharged"

    @property
    def obligations(self) -> tuple[Obligation, ...]:
        """Each obligation, and how far it has been shown."""
        tasks: dict[tuple[Kind, str], list[Task]] = {}
        for task in sorted(self.tasks, key=lambda task: list(Kind).index(task[0])):
            tasks.setdefault(task[:2], []).append(task)
        return tuple(Obligation(*key, self._progress(own)) for key, own in tasks.items())

    def verdict(self) -> Verdict | None:
        """The verdict "proved", if every obligation has been discharged."""
        obligations = self.obligations
        if self.unsupported or any(each.status in ("failed", "open") for each in obligations):
            return None
        caveats = [n for task in self.tasks for n in self._left(task) if isinstance(n, Caveat)]
        caveats += self._granted
        return Verdict(
            "proved",
            reassociated=REASSOCIATED in caveats,
            assumptions=tuple(dict.fromkeys(c.text for c in caveats if c != REASSOCIATED)),
            obligations=obligations,
            precision=min((c.precision for c in caveats if isinstance(c, Rounding)), default=None),
        )


@cached()
def _unsupported(node: expr.Expr) -> expr.Expr | None:
    parts, name = children(node), expr.operation(node)
    is_known = (name, len(parts)) in OPERATORS if name else type(node) in _NODES
    return next(filter(None, map(_unsupported, parts)), None) if is_known else node
