"""The order of statements: as written, but for what `dep=` says."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import pairwise

from xfbench.errors import unknown_name
from xfbench.frontend.text.drafts import AssignmentDraft, Draft


def link_dependencies(drafts: Sequence[Draft], lenient: bool) -> None:
    """Turn the ids and patterns of `dep=` into `follows`. loopy lets a pattern match nothing."""
    by_id = {draft.id: draft for draft in drafts}
    for draft in drafts:
        for number, pattern in enumerate(draft.options.get("dep", ())):
            # loopy's leading star says that the list is complete.
            pattern = pattern if number else pattern.removeprefix("*")
            if pattern in by_id:
                draft.follows.append(by_id[pattern])
            elif pattern:
                found = [d for d in drafts if d is not draft and fnmatchcase(d.id, pattern)]
                if not found and not (lenient and "*" in pattern):
                    raise draft.place.error(unknown_name("statement", pattern, by_id), pattern)
                draft.follows += found


def link_sole_writers(drafts: Sequence[Draft]) -> None:
    """loopy's rule: a statement follows the only writer of anything that it reads."""
    writers = writers_by_name(drafts)
    for draft in drafts:
        if not "".join(draft.options.get("dep", ())).startswith("*"):
            sole = (writers.get(access.name, ()) for access in draft.reads)
            draft.follows += [w[0] for w in sole if len(w) == 1 and w[0].place is not draft.place]


def link_in_sequence(drafts: Sequence[Draft]) -> None:
    """Make each statement follow the one before it."""
    for earlier, later in pairwise(drafts):
        later.follows.append(earlier)


def writers_by_name(drafts: Sequence[Draft]) -> dict[str, list[AssignmentDraft]]:
    """The statements that write each array."""
    writers: dict[str, list[AssignmentDraft]] = {}
    for draft in drafts:
        if draft.kind == "assign":
            writers.setdefault(draft.target.name, []).append(draft)
    return writers


def conflicts(drafts: Sequence[Draft]) -> Iterator[tuple[Draft, Draft]]:
    """Pairs, earlier first, whose order matters. Those that follow from others are left out."""
    writer: dict[str | None, Draft] = {}
    readers: dict[str | None, list[Draft]] = {}
    for draft in drafts:
        # Nothing passes a barrier or `nop`, as if it wrote what every statement reads: None.
        written = draft.target.name if draft.kind == "assign" else None
        for name in dict.fromkeys([None, written, *(a.name for a in draft.reads)]):
            if name in writer:
                yield writer[name], draft
            readers.setdefault(name, []).append(draft)
        for reader in readers.pop(written):
            if reader is not draft:
                yield reader, draft
        writer[written] = draft


def in_order(drafts: Sequence[Draft]) -> list[Draft]:
    """The statements with each after those it `follows`, and else as written."""
    place = {draft: number for number, draft in enumerate(drafts)}
    if all(place[first] < place[draft] for draft in drafts for first in draft.follows):
        return list(drafts)
    before = {draft: list(draft.follows) for draft in drafts}
    # For each statement, a bit for itself and for all that must come before it.
    ancestors = {draft: 1 << place[draft] for draft in drafts}
    for draft in _sorted(drafts, before):
        for first in before[draft]:
            ancestors[draft] |= ancestors[first]
    # A statement that asks to come later has the last say on where it stands.
    settled = [d for d in drafts if all(place[first] < place[d] for first in d.follows)]
    for first, second in (*conflicts(settled), *conflicts(drafts)):
        if not (ancestors[first] >> place[second] | ancestors[second] >> place[first]) & 1:
            before[second].append(first)
            for draft in drafts:
                if ancestors[draft] >> place[second] & 1:
                    ancestors[draft] |= ancestors[first]
    return _sorted(
        drafts, {d: sorted(firsts, key=place.__getitem__) for d, firsts in before.items()}
    )


def _sorted(drafts: Sequence[Draft], before: dict[Draft, list[Draft]]) -> list[Draft]:
    """Depth first, so that a statement that is needed early moves up and the rest stay."""
    done: dict[Draft, None] = {}
    for root in drafts:
        path = {} if root in done else {root: iter(before[root])}
        while path:
            last = next(reversed(path))
            first = next((draft for draft in path[last] if draft not in done), None)
            if first is None:
                done[path.popitem()[0]] = None
            elif first in path:
                cycle = [draft.id for draft in [*path, first][list(path).index(first) :]]
                message = f"The dependencies form a cycle: {' after '.join(cycle[:20])}."
                raise last.place.error(message, "dep")
            else:
                path[first] = iter(before[first])
    return list(done)
