"""One problem of the gallery."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from xfbench.frontend import make_kernel
from xfbench.ir.kernel import Kernel
from xfbench.runtime.calls.sizes import named, solve_sizes
from xfbench.runtime.checking.data import Recipe, random_inputs
from xfbench.transforms.loops.splitting import split_iname, tile

Function = Callable[..., dict[str, Any]]


@dataclass(frozen=True, repr=False, eq=False)
class Entry:
    """A kernel, its definition in NumPy, and a tiled or parallel schedule.

    Attributes:
        reference: Takes the inputs and some sizes by name, and gives the outputs in a dict.
        schedule: Takes `kernel`, and gives it transformed.
        sizes: Sizes at which a CPU takes well under a second.
    """

    name: str
    reference: Function
    schedule: Callable[[Kernel], Kernel]
    sizes: Mapping[str, int]
    _definition: Mapping[str, Any] = field(default_factory=dict)
    _family: str = "signed"

    @property
    def description(self) -> str:
        """What it computes."""
        return inspect.getdoc(self.reference) or ""

    @cached_property
    def kernel(self) -> Kernel:
        """The kernel as its definition reads, with no steps."""
        name = self.name.replace("-", "_")
        return make_kernel(**self._definition, name=name if name[0].isalpha() else f"mm{name[0]}")

    @cached_property
    def scheduled(self) -> Kernel:
        """`schedule(kernel)`."""
        return self.schedule(self.kernel)

    def inputs(self, sizes: Mapping[str, int] | None = None, seed: int = 0) -> dict[str, Any]:
        """Well-conditioned random inputs and the sizes, in one dict that `xb.run` takes."""
        chosen = solve_sizes(self.kernel, {}, {**self.sizes, **named(sizes, "sizes")})
        return {**chosen, **random_inputs(self.kernel, chosen, Recipe(self._family, seed), {})}

    def expected(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """What `reference` gives for the dict `inputs`."""
        return self.reference(
            **{n: inputs[n] for n in inspect.signature(self.reference).parameters}
        )

    def __repr__(self) -> str:
        return f"{self.name}: {self.description}"


def entry(
    name: str,
    domains: str | Sequence[str],
    text: str,
    schedule: Callable[[Kernel], Kernel],
    sizes: Mapping[str, int],
    family: str = "signed",
    **options: Any,
) -> Callable[[Function], Entry]:
    """Make an entry of a NumPy reference. `options` are those of `make_kernel`."""
    definition = {"domains": domains, "instructions": textwrap.dedent(text).strip(), **options}
    return lambda reference: Entry(name, reference, schedule, sizes, definition, family)


def spread(*nests: str) -> Callable[[Kernel], Kernel]:
    """The schedule that spreads each nest, such as "i" or "i,j", over groups and work items."""

    def schedule(kernel: Kernel) -> Kernel:
        for nest in nests:
            if "," in nest:
                kernel = tile(kernel, nest, 16, outer_tags="g.1,g.0", inner_tags="l.1,l.0")
            else:
                kernel = split_iname(kernel, nest, 32, outer_tag="g.0", inner_tag="l.0")
        return kernel

    return schedule
