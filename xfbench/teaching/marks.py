"""What marking a kernel gives."""

from dataclasses import dataclass

from xfbench.display import Displayed


@dataclass(frozen=True)
class Part:
    """One thing that a goal asks for, whether the kernel has it, and what was found."""

    text: str
    met: bool
    detail: str = ""

    def __str__(self) -> str:
        detail = f": {self.detail}" if self.detail else ""
        return f"[{'x' if self.met else ' '}] {self.text}{detail}"


@dataclass(frozen=True, repr=False)
class Marks(Displayed):
    """A kernel held against a goal, part by part. It is true if every part is met."""

    title: str
    parts: tuple[Part, ...]

    @property
    def met(self) -> bool:
        """Whether every part is met."""
        return all(part.met for part in self.parts)

    @property
    def summary(self) -> str:
        """Such as "2 of 3 parts met"."""
        count = sum(part.met for part in self.parts)
        return "goal met" if self.met else f"{count} of {len(self.parts)} parts met"

    def __bool__(self) -> bool:
        return self.met

    def __str__(self) -> str:
        head = f"{self.title}: {self.summary}" if self.title else self.summary
        return "\n".join([head, *(f"  {part}" for part in self.parts)])
