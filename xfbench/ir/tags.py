"""Loop tags: how a loop is to run."""

from collections.abc import Mapping

from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.word import Word


class Axis(Word):
    """A hardware axis: one dimension of the work-groups, or of the work items of a group."""

    G0, G1, G2 = "g.0", "g.1", "g.2"
    L0, L1, L2 = "l.0", "l.1", "l.2"

    @property
    def is_group(self) -> bool:
        """Whether it counts work-groups."""
        return self in GROUP_AXES

    @property
    def number(self) -> int:
        """The dimension, from 0."""
        return (GROUP_AXES if self.is_group else LOCAL_AXES).index(self)


class Mode(Word):
    """The tags that name no axis. Lowering puts an `AUTO` loop on the work items' axes."""

    AUTO = "l.auto"
    UNROLL = "unr"
    ILP = "ilp"
    ILP_SEQ = "ilp.seq"
    VECTOR = "vec"


class Mark(str):
    """The name of one of `INSTRUCTIONS`, as the tag of the short loop that it sums over."""

    __slots__ = ()


#: A plain sequential loop has none.
LoopTag = Axis | Mode | Mark

GROUP_AXES = (Axis.G0, Axis.G1, Axis.G2)
LOCAL_AXES = (Axis.L0, Axis.L1, Axis.L2)
HARDWARE_AXES = GROUP_AXES + LOCAL_AXES

#: Tags whose loop moves innermost in each statement, with private temporaries widened over it.
JAMMED = (Mode.ILP, Mode.ILP_SEQ, Mode.VECTOR)
MARKS = tuple(map(Mark, INSTRUCTIONS))
UNROLLED = (Mode.UNROLL, Mode.ILP, *MARKS)

#: Every tag, by its spelling.
TAGS: dict[str, LoopTag] = {str(tag): tag for tags in (Axis, Mode, MARKS) for tag in tags}


def is_hardware(tag: str | None) -> bool:
    """Whether the loop is spread over work-groups or work items."""
    return tag in HARDWARE_AXES or tag == Mode.AUTO


def is_local(tag: str | None) -> bool:
    """Whether the loop is spread over the work items of a group."""
    return tag in LOCAL_AXES or tag == Mode.AUTO


def has_mark(tags: Mapping[str, LoopTag]) -> bool:
    """Whether a loop is tagged with an instruction."""
    return any(tag in INSTRUCTIONS for tag in tags.values())
