"""A search that goes on while spare cores prove and check its leaders.

For a large tile that takes as long as a build, so a search that stopped for it would have time to
verify only its first leader, which is the one that was quickest to build.
"""

import math
from dataclasses import replace
from functools import partial

from xfbench import workers
from xfbench.tuning.attempt import objection
from xfbench.tuning.building import Builders
from xfbench.tuning.campaign import Campaign
from xfbench.tuning.results import Ending, Trial
from xfbench.tuning.search import Choice

#: Until the end, a leader is examined only if its time is below this share of the best one's.
_WORTH_EXAMINING = 0.97
#: The seconds to time a schedule again once it has passed, and the most that a build gets.
_TIME_TO_CONFIRM, _LONGEST_BUILD = 0.7, 30


class ExaminingCampaign(Campaign):
    """Where the builders have no spare cores, it is a plain `Campaign`."""

    def _explore(self) -> Ending:
        builders, budget = self.builders, self.request.budget
        if not (builders and builders.has_spare_cores):
            return super()._explore()
        began: dict[Choice, float] = {}
        while (left := self._left(budget - _TIME_TO_CONFIRM)) > 0:
            workers.raise_if_cancelled()
            is_late = self._is_late(budget - self._reserve)
            self._examine(builders, began, 1 if is_late or not builders.busy else _WORTH_EXAMINING)
            if not is_late:
                self._submit(builders, max(self._timeout, min(budget, _LONGEST_BUILD)))
            if not builders.busy:
                return "budget" if is_late else "exhausted"
            for choice, future in builders.finished(left, None):
                outcome = self._outcome(choice, future)
                if choice in began:
                    self.verifying.append(self.elapsed - began.pop(choice))
                    self._examined(choice, outcome, builders.device.identity)
                else:
                    self._time_built(choice, outcome)
            for choice in builders.unbuilt:
                began.pop(choice, None)
        return "budget"

    def _examine(
        self, builders: Builders[Choice], began: dict[Choice, float], share: float
    ) -> None:
        """Have the leader's worker prove and check it, unless one nearly as fast is under way."""
        for choice, device in self._leaders(share)[:1]:
            built, seconds = self.built.get(choice), self.search.times[device]
            is_ahead = all(seconds[choice] < share * seconds[other] for other in began)
            if built and is_ahead and built.bench in builders.idle:
                began[choice] = self.elapsed
                job = self._job(self._blank(choice), built.kernel, 1, self.request.budget, built)
                builders.occupy(choice, built.bench, partial(objection, job, builders.device))

    def _examined(self, choice: Choice, fault: Trial | None, device: str) -> None:
        self.confirmed.add((choice, device))
        if fault:
            self._finish(choice, self.built[choice].kernel, replace(fault, device=device))
        elif self.search.times[device][choice] < self._winning_times(1).get(device, math.inf):
            self.sound.add(choice)
            self._confirm(choice, self.request.budget + _TIME_TO_CONFIRM)
