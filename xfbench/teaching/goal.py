"""A teacher's goal for a kernel."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from xfbench.analysis.arguments import a_kernel
from xfbench.display import Displayed
from xfbench.errors import ArgumentError, Error
from xfbench.ir.kernel import Kernel
from xfbench.teaching import criteria
from xfbench.teaching.marks import Marks, Part
from xfbench.transforms.arguments import name_list, whole_number
from xfbench.workers import Cancelled

Names = str | Iterable[str] | None
_Criterion = tuple[str, Callable[[Kernel], criteria.Outcome]]


class Goal(Displayed):
    """What a student's kernel should achieve. `mark` says which parts it has met.

    `xb.Workbench(k, goal=goal)` marks every state. A loop may be named as in the original, and
    then stands for the loops that it was split into.

    Args:
        title: The task in a few words.
        start: The kernel to transform. Another original, or narrower sizes, do not count.
        proved: The kernel is proved equal to its original.
        parallel: Loops that run on work-groups or work items, rightly so.
        independent: Loops that carry no dependence.
        unit_stride: Arrays that have stride 1 along `l.0`, or without it along the innermost
            loop. `{"a": "j"}` names the loop.
        staged: Arrays that are read only to fill local memory.
        conflict_free: Local memory has no bank conflicts.
        local_memory: The most bytes of local memory for a work-group.
        launches: The most launches.
        also: Further parts: for each text, a function from a kernel to whether it is met.
    """

    def __init__(
        self,
        title: str = "",
        *,
        start: Kernel | None = None,
        proved: bool = True,
        parallel: Names = None,
        independent: Names = None,
        unit_stride: Names | Mapping[str, str] = None,
        staged: Names = None,
        conflict_free: bool = False,
        local_memory: int | None = None,
        launches: int | None = None,
        also: Mapping[str, Callable[[Kernel], object]] | None = None,
    ) -> None:
        if not isinstance(title, str) or not isinstance(start, Kernel | None):
            raise ArgumentError("A goal takes a title first, and its kernel as `start=`.")
        self.title = title
        self._criteria: list[_Criterion] = []
        if start is not None:
            text = f"starts from `{start.name}` as it was set"
            self._criteria.append((text, partial(criteria.starts_from, original=start)))
        if proved:
            self._criteria.append(("is proved", criteria.proved))
        self._criteria += _about_names(parallel, independent, unit_stride, staged)
        if conflict_free:
            self._criteria.append(("has no bank conflicts", criteria.conflict_free))
        self._criteria += _budgets(local_memory, launches)
        self._criteria += _own(also or {})

    @property
    def parts(self) -> tuple[str, ...]:
        """What is asked for, in words."""
        return tuple(text for text, _ in self._criteria)

    def mark(self, kernel: Kernel) -> Marks:
        """Judge each part. One that cannot be judged on this kernel is not met, and says why."""
        a_kernel(kernel, "mark")
        parts = []
        for text, criterion in self._criteria:
            try:
                parts.append(Part(text, *criterion(kernel)))
            except Cancelled:
                raise
            except Error as error:
                parts.append(Part(text, False, str(error)))
        return Marks(self.title, tuple(parts))

    def __str__(self) -> str:
        return "\n".join([self.title or "Goal", *(f"  - {text}" for text in self.parts)])


def _about_names(
    parallel: Names, independent: Names, unit_stride: Names | Mapping[str, str], staged: Names
) -> Iterator[_Criterion]:
    for loop in name_list(parallel, "loop names"):
        yield f"runs `{loop}` in parallel", partial(criteria.parallel, loop=loop)
    for loop in name_list(independent, "loop names"):
        yield f"carries no dependence on `{loop}`", partial(criteria.independent, loop=loop)
    groups = unit_stride.items() if isinstance(unit_stride, Mapping) else [(unit_stride, None)]
    for arrays, along in groups:
        where = "" if along is None else f" along `{along}`"
        for array in name_list(arrays, "array names"):
            criterion = partial(criteria.unit_stride, array=array, loop=along)
            yield f"accesses `{array}` with unit stride{where}", criterion
    for array in name_list(staged, "array names"):
        yield f"reads `{array}` through local memory", partial(criteria.staged, array=array)


def _budgets(local_memory: int | None, launches: int | None) -> Iterator[_Criterion]:
    if local_memory is not None:
        budget = whole_number(local_memory, "local_memory", 0)
        text = f"needs at most {budget:,} bytes of local memory"
        yield text, partial(criteria.local_memory, budget=budget)
    if launches is not None:
        most = whole_number(launches, "launches", 1)
        text = "is one launch" if most == 1 else f"has at most {most} launches"
        yield text, partial(criteria.launches, most=most)


def _own(tests: Mapping[str, Callable[[Kernel], object]]) -> Iterator[_Criterion]:
    def judge(kernel: Kernel, test: Callable[[Kernel], object]) -> criteria.Outcome:
        try:
            return bool(test(kernel)), ""
        except Error:
            raise
        except Exception as error:
            # A teacher cannot foresee every kernel, and the other parts should still be marked.
            return False, f"it cannot be judged: {type(error).__name__}: {error}"

    if not isinstance(tests, Mapping) or not all(map(callable, tests.values())):
        raise ArgumentError("`also` maps the text of each part to a function of a kernel.")
    return ((str(text), partial(judge, test=test)) for text, test in tests.items())
