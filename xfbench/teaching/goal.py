"""A teacher's goal for a kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from xfbench.analysis.arguments import a_kernel, a_name, whole_numbers
from xfbench.display import Displayed
from xfbench.errors import ArgumentError, Error, RecipeError
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import plain, replay
from xfbench.runtime.tracing.locality import CAPACITY, LINE, require_cache
from xfbench.teaching import criteria
from xfbench.teaching.attempt import Attempt
from xfbench.teaching.marks import Marks, Part
from xfbench.transforms.arguments import name_list, whole_number
from xfbench.workers import Cancelled

Names = str | Iterable[str] | None
Test = Callable[[Kernel], object]
_Criterion = tuple[str, Callable[[Attempt], criteria.Outcome]]
_KERNELS = ("start", "against")


class Goal(Displayed):
    """What a student's kernel should achieve. `mark` says which parts it has met.

    `xb.Workbench(k, goal=goal)` marks every state. Loops are named as in the original, and stand
    for whatever steps have made of them. All but `also` is data, which a recipe can hold.

    In a hand-written answer, a loop's name stands for the loops in the same subscripts. A loop of
    one iteration does not count, nor a parallel one that leaves over four fifths of the work to one
    iteration. `parallel`, `groups`, `tensor_cores` and `staged` also need a proof, and groups of at
    most 1,024 work items and 48 KiB, on whatever machine they are marked.

    Args:
        title: The task in a few words.
        start: The kernel to transform. Another original, or narrower sizes, do not count.
        against: A kernel that the answer must equal, however it was written.
        sizes: The sizes at which the schedule is judged. By default the workbench's, or 1024.
        proved: The kernel is proved equal to its original.
        parallel: Loops that run on several work-groups or work items, rightly so. A part of
            each must spread most iterations of a statement.
        groups: The work is shared by several work-groups.
        tensor_cores: A matrix instruction does most of the work.
        independent: Loops that carry no dependence.
        order: Loops whose innermost parts must stand in this order. `"i,t,i"` asks for `t` inside
            tiles of `i`.
        loops: The most loops.
        unit_stride: Arrays that have stride 1 along `l.0`, or without it along the innermost
            loop. `{"a": "j"}` names the loop.
        staged: Arrays that are read only to fill a tile in local memory. It must have several
            elements, and be reused or read in another order.
        conflict_free: Local memory has no bank conflicts.
        local_memory: The most bytes of local memory for a work-group.
        launches: The most launches.
        misses: The most misses that `simulate_cache` counts with `line` and `capacity`.
        also: Further parts: for each text, a function from a kernel to whether it is met.
    """

    def __init__(
        self,
        title: str = "",
        *,
        start: Kernel | None = None,
        against: Kernel | None = None,
        sizes: Mapping[str, int] | None = None,
        proved: bool = True,
        parallel: Names = None,
        groups: bool = False,
        tensor_cores: bool = False,
        independent: Names = None,
        order: Names = None,
        loops: int | None = None,
        unit_stride: Names | Mapping[str, str] = None,
        staged: Names = None,
        conflict_free: bool = False,
        local_memory: int | None = None,
        launches: int | None = None,
        misses: int | None = None,
        line: int = LINE,
        capacity: int = CAPACITY,
        also: Mapping[str, Test] | None = None,
    ) -> None:
        if not isinstance(title, str) or not all(
            isinstance(kernel, Kernel | None) for kernel in (start, against)
        ):
            raise ArgumentError(
                "A goal takes a title first, and its kernel as `start=` or `against=`."
            )
        tests = also or {}
        if not isinstance(tests, Mapping) or not all(map(callable, tests.values())):
            raise ArgumentError("`also` maps the text of each part to a function of a kernel.")
        require_cache(line, capacity)
        self.title, self.sizes, self.original = title, whole_numbers(sizes), start or against
        for name in self.sizes:
            a_name(name, "size", self.original.states[0].sizes if self.original else self.sizes)
        if misses is not None and sizes is None and (not self.original or self.original.sizes):
            raise ArgumentError("Misses are counted at small sizes: give the goal `sizes=`.")
        given = {
            "start": start,
            "against": against,
            "sizes": self.sizes,
            "parallel": name_list(parallel, "loop names"),
            "groups": bool(groups),
            "tensor_cores": bool(tensor_cores),
            "independent": name_list(independent, "loop names"),
            "order": name_list(order, "loop names"),
            "unit_stride": _strides(unit_stride),
            "staged": name_list(staged, "array names"),
            "conflict_free": bool(conflict_free),
            "also": {str(text): test for text, test in tests.items()},
        }
        if len(name_list(order, "loop names")) == 1:
            raise ArgumentError('`order` takes two loops or more, the outer first, as in "j,i".')
        most = {"loops": loops, "local_memory": local_memory, "launches": launches}
        self._given: dict[str, Any] = {
            "title": title,
            "proved": bool(proved),
            **{name: value for name, value in given.items() if value},
            **{
                name: whole_number(value, name, int(name in ("loops", "launches")))
                for name, value in (most | {"misses": misses}).items()
                if value is not None
            },
            **({} if misses is None else {"line": line, "capacity": capacity}),
        }
        self._criteria = list(_criteria(self._given))

    @property
    def parts(self) -> tuple[str, ...]:
        """What is asked for, in words."""
        return tuple(text for text, _ in self._criteria)

    def mark(self, kernel: Kernel, sizes: Mapping[str, int] | None = None) -> Marks:
        """Judge each part. One that cannot be judged on this kernel is not met, and says why.

        `sizes` count only where the goal has none of its own.
        """
        original = self.original or a_kernel(kernel, "mark")
        attempt = Attempt(a_kernel(kernel, "mark"), original, whole_numbers(sizes) | self.sizes)
        parts = []
        for text, criterion in self._criteria:
            try:
                parts.append(Part(text, *criterion(attempt)))
            except Cancelled:
                raise
            except Error as error:
                parts.append(Part(text, False, str(error)))
        return Marks(self.title, tuple(parts))

    def to_data(self) -> dict[str, Any]:
        """The goal as data that JSON can hold. Of `also` there are only the texts."""
        return {
            name: list(value) if name == "also" else plain(value)
            for name, value in self._given.items()
        }

    @staticmethod
    def from_data(data: object) -> Goal:
        """The goal that `to_data` gave. The data may be a stranger's."""
        try:
            given = dict(data)  # type: ignore[call-overload]
            given |= {name: replay(given[name]["steps"]) for name in _KERNELS if name in given}
            return Goal(**given | {"also": dict.fromkeys(given.get("also", ()), _left_behind)})
        except (Error, TypeError, ValueError, LookupError, AttributeError) as error:
            raise RecipeError(f"its goal cannot be used: {error}") from None

    def __str__(self) -> str:
        return "\n".join([self.title or "Goal", *(f"  - {text}" for text in self.parts)])


def _strides(given: Names | Mapping[str, str]) -> list[str] | dict[str, str]:
    if not isinstance(given, Mapping):
        return name_list(given, "array names")
    return {a: loop for arrays, loop in given.items() for a in name_list(arrays, "array names")}


def _criteria(given: Mapping[str, Any]) -> Iterator[_Criterion]:
    if start := given.get("start"):
        text = f"starts from `{start.name}` as it was set"
        yield text, partial(criteria.starts_from, original=start)
    if against := given.get("against"):
        yield f"is proved equal to `{against.name}`", partial(criteria.equal, reference=against)
    elif given["proved"]:
        yield "is proved", criteria.proved
    yield from _about_loops(given)
    yield from _about_memory(given)
    if most := given.get("launches"):
        text = "is one launch" if most == 1 else f"has at most {most} launches"
        yield text, partial(criteria.launches, most=most)
    for text, test in given.get("also", {}).items():
        yield text, partial(_own, test=test)


def _about_loops(given: Mapping[str, Any]) -> Iterator[_Criterion]:
    for loop in given.get("parallel", ()):
        yield f"runs `{loop}` in parallel", partial(criteria.parallel, loop=loop)
    if "groups" in given:
        yield "uses several work-groups", criteria.groups
    if "tensor_cores" in given:
        yield "uses the tensor cores", criteria.tensor_cores
    for loop in given.get("independent", ()):
        yield f"carries no dependence on `{loop}`", partial(criteria.independent, loop=loop)
    if order := given.get("order"):
        text = "runs " + " inside ".join(f"`{loop}`" for loop in reversed(order))
        yield text, partial(criteria.order, loops=order)
    if most := given.get("loops"):
        text = "has one loop" if most == 1 else f"has at most {most} loops"
        yield text, partial(criteria.loop_count, most=most)


def _about_memory(given: Mapping[str, Any]) -> Iterator[_Criterion]:
    strides = given.get("unit_stride", ())
    for array in strides:
        along = strides[array] if isinstance(strides, Mapping) else None
        where = "" if along is None else f" along `{along}`"
        criterion = partial(criteria.unit_stride, array=array, loop=along)
        yield f"accesses `{array}` with unit stride{where}", criterion
    for array in given.get("staged", ()):
        yield f"reads `{array}` through local memory", partial(criteria.staged, array=array)
    if "conflict_free" in given:
        yield "has no bank conflicts", criteria.conflict_free
    if (most := given.get("local_memory")) is not None:
        text = f"needs at most {most:,} bytes of local memory"
        yield text, partial(criteria.local_memory, most=most)
    if (most := given.get("misses")) is not None:
        cache = {name: given[name] for name in ("line", "capacity")}
        yield f"has at most {most:,} simulated misses", partial(criteria.misses, most=most, **cache)


def _own(attempt: Attempt, test: Test) -> criteria.Outcome:
    try:
        return bool(test(attempt.kernel)), ""
    except Error:
        raise
    except Exception as error:
        # A teacher cannot foresee every kernel, and the other parts should still be marked.
        return False, f"it cannot be judged: {type(error).__name__}: {error}"


def _left_behind(kernel: Kernel) -> bool:
    raise ArgumentError("it is judged by a Python function, which no file can carry")
