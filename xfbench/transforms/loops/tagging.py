"""Tags: saying how a loop is to run."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.steps import notice, transform
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, JAMMED, LOCAL_AXES, TAGS, LoopTag, Mode
from xfbench.poly.accesses import nests
from xfbench.transforms.arguments import LoopNames, Tag, known_loops, name_list, whole_number

_SPELLINGS = {"for": None, "ord": None, "seq": None, "none": None, "ilp.unr": "ilp"}
_SPELLINGS |= {"unroll": "unr", "unr_hint": "unr", "vectorize": "vec"}

#: Families of tags, by our short names and by the names of loopy's classes.
_FAMILIES = {
    **dict.fromkeys(("g", "GroupInameTag"), GROUP_AXES),
    **dict.fromkeys(("l", "LocalInameTag", "LocalInameTagBase"), (*LOCAL_AXES, Mode.AUTO)),
    **dict.fromkeys(("AxisTag", "HardwareConcurrentTag"), (*HARDWARE_AXES, Mode.AUTO)),
    "ConcurrentTag": (*HARDWARE_AXES, Mode.AUTO, *JAMMED),
    "InameImplementationTag": TAGS,
    "IlpBaseTag": (Mode.ILP, Mode.ILP_SEQ),
    "UnrolledIlpTag": (Mode.ILP,),
    "LoopedIlpTag": (Mode.ILP_SEQ,),
    "UnrollTag": (Mode.UNROLL,),
    "VectorizeTag": (Mode.VECTOR,),
    "ForceSequentialTag": (),
}

TagRequest = Mapping[str, str | None] | Iterable[tuple[str, str | None]] | str


def parse_tag(tag: object) -> LoopTag | None:
    """The stored form of a tag. A plain sequential loop has None."""
    if isinstance(tag, list) and len(tag) <= 1:
        tag = tag[0] if tag else None
    if tag is None:
        return None
    if not isinstance(tag, str):
        raise TransformError(f"A tag is a string such as 'l.0', not {tag!r}.")
    text = tag.strip().lower()
    if not (text := _SPELLINGS.get(text, text) or ""):
        return None
    if text not in TAGS:
        raise TransformError(unknown_name("tag", tag, (*TAGS, "for")))
    return TAGS[text]


def tag_pairs(request: object) -> list[tuple[str, LoopTag | None]]:
    """Names and tags from a dict, a list of pairs, or text such as "i:g.0, j:l.0"."""
    if isinstance(request, dict):
        request = [list(item) for item in request.items()]
    elif isinstance(request, str):
        request = [part for part in request.split(",") if part.strip()]
    if not isinstance(request, list):
        raise TransformError(f"Expected tags such as {{'i': 'g.0'}} or 'i:g.0', not {request!r}.")
    pairs = []
    for item in request:
        pair = item.split(":") if isinstance(item, str) else item
        if not isinstance(pair, list) or len(pair) != 2:
            raise TransformError(f"Expected a loop and its tag, such as 'i:g.0', not {item!r}.")
        pairs += [(name, parse_tag(pair[1])) for name in name_list(pair[0], "loop names")]
    return pairs


def with_tags(kernel: Kernel, tags: Mapping[str, str | None]) -> Kernel:
    """The kernel with these tags set, or removed where None."""
    merged = {loop: TAGS[tag] for loop, tag in {**kernel.tags, **tags}.items() if tag}
    return checked_axes(replace(kernel, tags=merged))


def checked_axes(kernel: Kernel) -> Kernel:
    """`kernel`, unless two loops around one piece of work lie on the same hardware axis."""
    used = [tag for tag in kernel.tags.values() if tag in HARDWARE_AXES]
    if len(set(used)) == len(used):
        return kernel
    for statement in kernel.statements:
        for scope in nests(expand_statement(statement, kernel)):
            holders: dict[str, str] = {}
            for loop in scope.loops:
                tag = kernel.tags.get(loop, "")
                if tag in HARDWARE_AXES and holders.setdefault(tag, loop) != loop:
                    raise TransformError(
                        f"Statement {statement.id!r} would have both {holders[tag]!r} and "
                        f"{loop!r} on the axis {tag}. Use another axis, or join the loops."
                    )
    return kernel


@transform
def tag_inames(
    kernel: Kernel, iname_to_tag: TagRequest, force: bool = False, ignore_nonexistent: bool = False
) -> Kernel:
    """Say how loops run: across work-groups or work items, unrolled, as vectors, or in order.

    Args:
        iname_to_tag: A dict such as `{"i": "g.0"}`, or text such as `"i:g.0, j:l.0"`. Names may
            hold `*` and `?`. The tags are `g.0` to `g.2` (work-groups), `l.0` to `l.2` and `l.auto`
            (work items), `unr` (unrolled), `ilp` and `ilp.seq` (jammed innermost, unrolled or
            not), `vec` (vector lanes), `for` (in order), and the names of the instructions
            that `tensorize` takes.
        force: Replace an earlier tag without a notice.
        ignore_nonexistent: Pass over names that match no loop.

    Example:
        `tag_inames(k, "i:g.0")` turns

            for i
              o[i] = a[i]

        into

            for i  [g.0]
              o[i] = a[i]
    """
    tags: dict[str, LoopTag | None] = {}
    for pattern, tag in tag_pairs(iname_to_tag):
        matches = [loop for loop in kernel.loops if fnmatchcase(loop, pattern)]
        if not matches and not ignore_nonexistent:
            raise TransformError(unknown_name("loop", pattern, kernel.loops))
        tags |= dict.fromkeys(matches, tag)
    for loop, tag in tags.items():
        if not force and tag and kernel.tags.get(loop, tag) != tag:
            notice(f"{loop!r} was tagged {kernel.tags[loop]}, and is now tagged {tag}.")
    return with_tags(kernel, tags)


@transform
def untag_inames(kernel: Kernel, iname_to_untag: LoopNames, tag_type: Tag = None) -> Kernel:
    """Make loops plainly sequential again.

    Args:
        iname_to_untag: The loops.
        tag_type: Remove only this tag, or only a tag of the family `"g"` or `"l"`.

    Example:
        `untag_inames(k, "i")` turns

            for i  [g.0]
              o[i] = a[i]

        into

            for i
              o[i] = a[i]
    """
    loops = known_loops(kernel, iname_to_untag)
    if tag_type is not None:
        family = _FAMILIES.get(tag_type) if isinstance(tag_type, str) else None
        removed = (parse_tag(tag_type),) if family is None else family
        loops = [loop for loop in loops if kernel.tags.get(loop) in removed]
    return with_tags(kernel, dict.fromkeys(loops))


@transform
def use_sub_groups(kernel: Kernel, size: int = 32) -> Kernel:
    """Let runs of neighbouring work items along `l.0` trade values by shuffles.

    A reduction over `l.0` is then folded in each sub-group first. A local array with an element
    for each work item, which only its own sub-group reads, is held in registers and needs no
    barrier. On a device without sub-groups it stays in local memory.

    Args:
        size: The number of work items in a sub-group: 2, 4, 8, 16 or 32.

    Example:
        With `j` on `l.0`, `use_sub_groups(k, 2)` turns the tree of `sum(j, a[j])` from

            t[j] = t[j] + t[j + 2]      where j < 2
            t[j] = t[j] + t[j + 1]      where j < 1
            o[0] = t[0]

        into

            t[j] = t[j] + t[j + 1]      where j % 2 < 1
            u[j // 2] = t[j]            where j % 2 == 0
            o[0] = u[0] + u[1]
    """
    if (count := whole_number(size, "The size of a sub-group")) not in (2, 4, 8, 16, 32):
        raise TransformError(f"A sub-group has 2, 4, 8, 16 or 32 work items, not {count}.")
    return replace(kernel, sub_group=count)
