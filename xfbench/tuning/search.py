"""Choosing what to try next: a local search around the fastest choices so far."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from xfbench.tuning.family import Family

#: How many random choices come before the local search, and their share afterwards.
_WARM_UP, _EXPLORE = 4, 0.1
#: The chance of passing over each of the fastest choices when picking one to vary.
_PASS_OVER = 0.35
#: A family that takes twice the best time gets no second guess; one near the best gets them all.
_PATIENCE = 2.5


class Choice(NamedTuple):
    """A family by its number, and each of its parameters by the position of its value."""

    family: int
    positions: tuple[int, ...]


class Search:
    """Proposes each choice at most once. Times are kept apart by the kind of device."""

    def __init__(self, families: Sequence[Family], seed: int) -> None:
        self.families = families
        self.random = random.Random(seed)
        self.seen: set[Choice] = set()
        self.times: dict[str, dict[Choice, float]] = {}
        self._taken = [0] * len(families)
        self._everything = (
            Choice(number, positions)
            for number, family in enumerate(families)
            for positions in itertools.product(*(range(len(v)) for v in family.space.values()))
        )

    def parameters(self, choice: Choice) -> dict[str, Any]:
        """The values that `choice` stands for."""
        pairs = zip(self.families[choice.family].space.items(), choice.positions, strict=True)
        return {name: values[position] for (name, values), position in pairs}

    def find(self, family: int, texts: Mapping[str, str]) -> Choice | None:
        """The choice whose values have these `repr`s, if the family has it."""
        space = self.families[family].space
        if set(texts) != set(space):
            return None
        try:
            return Choice(family, tuple([*map(repr, v)].index(texts[n]) for n, v in space.items()))
        except ValueError:
            return None

    def _fastest(self, family: int) -> tuple[float, Choice | None]:
        """A family's time over the best of all, or else what is expected; and its best choice."""
        found = [
            (seconds / (min(times.values()) or 1), choice)
            for times in self.times.values()
            for choice, seconds in times.items()
            if choice.family == family
        ]
        return min(found) if found else (self.families[family].handicap, None)

    def _starts(self) -> Iterator[Choice]:
        """The first guesses. The further a family is behind, the fewer and later are its turns."""
        while True:
            turns = []
            for number, family in enumerate(self.families):
                taken, (behind, best) = self._taken[number], self._fastest(number)
                if taken < len(family.starts) and taken * (behind**2 - 1) < _PATIENCE:
                    turns.append(((taken + 1) * behind, number, best))
            if not turns:
                return
            _, number, best = min(turns)
            family, self._taken[number] = self.families[number], self._taken[number] + 1
            start = family.starts[self._taken[number] - 1]
            values = family.completed({**(self.parameters(best) if best else {}), **start})
            if choice := self.find(number, {name: repr(value) for name, value in values.items()}):
                yield choice

    def tell(self, choice: Choice, device: str, seconds: float | None) -> None:
        """Note the time of `choice` on a kind of device, or that it has none."""
        self.seen.add(choice)
        times = self.times.setdefault(device, {})
        if seconds is None:
            times.pop(choice, None)
        else:
            times[choice] = seconds

    def ask(self) -> Choice | None:
        """A choice that has not been tried; None when there is none left."""
        candidates = itertools.chain(self._starts(), self._proposals(), self._everything)
        choice = next((c for c in candidates if c not in self.seen), None)
        if choice is not None:
            self.seen.add(choice)
        return choice

    def _proposals(self) -> Iterator[Choice]:
        rankings = [sorted(times, key=times.__getitem__) for times in self.times.values() if times]
        warming_up = max(map(len, rankings), default=0) < _WARM_UP
        explore = warming_up or self.random.random() < _EXPLORE
        near = [
            n for n, family in enumerate(self.families) if family.space and self._fastest(n)[0] < 2
        ]
        for attempt in range(200):
            if explore:
                number = self.random.choice(near or range(len(self.families)))
                values = self.families[number].space.values()
                yield Choice(number, tuple(self.random.randrange(len(v)) for v in values))
                continue
            ranking = self.random.choice(rankings)
            rank = attempt // 20
            while self.random.random() < _PASS_OVER:
                rank += 1
            yield self._varied(ranking[min(rank, len(ranking) - 1)])

    def _varied(self, choice: Choice) -> Choice:
        """`choice` with a parameter or two changed, most often to a neighbouring value."""
        lengths = [len(values) for values in self.families[choice.family].space.values()]
        free = [number for number, length in enumerate(lengths) if length > 1]
        positions = list(choice.positions)
        for number in self.random.sample(free, min(len(free), self.random.choice((1, 1, 2)))):
            others = [p for p in range(lengths[number]) if p != positions[number]]
            weights = [1 / (p - positions[number]) ** 2 for p in others]
            positions[number] = self.random.choices(others, weights)[0]
        return Choice(choice.family, tuple(positions))
