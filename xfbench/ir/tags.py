"""Loop tags: how a loop is to run."""

GROUP_AXES = ("g.0", "g.1", "g.2")
LOCAL_AXES = ("l.0", "l.1", "l.2")
HARDWARE_AXES = GROUP_AXES + LOCAL_AXES

#: Tags whose loop moves innermost in each statement, with private temporaries widened over it.
JAMMED = ("ilp", "ilp.seq", "vec")
UNROLLED = ("unr", "ilp")

#: Every tag that a kernel stores. A plain sequential loop has none.
TAGS = (*HARDWARE_AXES, "l.auto", "unr", *JAMMED)


def is_hardware(tag: str | None) -> bool:
    """Whether the loop is spread over work-groups or work items."""
    return tag in HARDWARE_AXES or tag == "l.auto"


def is_local(tag: str | None) -> bool:
    """Whether the loop is spread over the work items of a group."""
    return tag in LOCAL_AXES or tag == "l.auto"
