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
    **dict.fromkeys(("AxisTag", "HardwareConcurrentTag", "IlpBaseTag", "ConcurrentTag"), ""),
    "InameImplementationTag": "",
}
_FAMILIES = {
    "AxisTag": ("GroupInameTag", "LocalInameTag"),
    "HardwareConcurrentTag": ("AxisTag",),
    "IlpBaseTag": ("UnrolledIlpTag", "LoopedIlpTag"),
    "ConcurrentTag": ("HardwareConcurrentTag", "IlpBaseTag", "VectorizeTag"),
    "InameImplementationTag": ("ConcurrentTag", "UnrollTag", "ForceSequentialTag"),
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


CLASSES: dict[str, type[Tag]] = {}
for _name in reversed(_TEXTS):
    _bases = tuple(CLASSES[family] for family, members in _FAMILIES.items() if _name in members)
    CLASSES[_name] = type(_name, _bases or (Tag,), {})


def tag_object(text: str) -> Tag | str:
    """The object that prints as `text`."""
    kind, _, axis = text.partition(".")
    for name, form in _TEXTS.items():
        if form == (f"{kind}.{{}}" if axis.isdigit() else text):
            return CLASSES[name](int(axis) if axis.isdigit() else None)
    return text
