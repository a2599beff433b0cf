"""loopy's classes of loop tags. An object prints as the text of its tag."""

from dataclasses import dataclass

from xfbench.errors import TransformError

#: The text of each class's tags. The classes that stand for a family have none.
_TEXTS = {
    "GroupInameTag": "g.{}",
    "LocalInameTag": "l.{}",
    "UnrollTag": "unr",
    "UnrolledIlpTag": "ilp",
    "LoopedIlpTag": "ilp.seq",
    "VectorizeTag": "vec",
    "ForceSequentialTag": "for",
    **dict.fromkeys(("AxisTag", "ConcurrentTag", "HardwareConcurrentTag", "IlpBaseTag"), ""),
    "InameImplementationTag": "",
}


@dataclass(frozen=True)
class Tag:
    """The base of the classes."""

    axis: int | None = None

    def __str__(self) -> str:
        name = type(self).__name__
        if not _TEXTS.get(name):
            raise TransformError(f"{name} is a family of tags. Use one such as 'l.0'.")
        return _TEXTS[name].format(self.axis)


CLASSES: dict[str, type[Tag]] = {name: type(name, (Tag,), {}) for name in _TEXTS}
