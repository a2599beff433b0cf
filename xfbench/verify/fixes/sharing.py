"""Fixes for iterations that share memory which they should not, or fail to share it."""

from collections.abc import Iterator

from xfbench.ir.kernel import Step
from xfbench.ir.tags import is_hardware
from xfbench.transforms.memory.privatizing import users_of
from xfbench.transforms.memory.storage import temporaries
from xfbench.verify.fixes.fault import Fault, Move
from xfbench.verify.fixes.fix import Fix


def _listed(names: list[str]) -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} and {last}" if others else last


def privatizing(fault: Fault) -> Iterator[Fix]:
    """Copies of a temporary, for the iterations that no longer take turns with it."""
    names, culprit = temporaries(fault.kernel), fault.finding.loop
    if fault.array not in names:
        return
    # A fission does the same to every temporary that crosses the cut.
    around = fault.loops_around(fault.array)
    names = [n for n in names if fault.loops_around(n) == around and fault.gained < 0]
    names = names or [fault.array]
    places = [(fault.before, fault.blamed), (fault.kernel, None)]
    # If the step made the loop at fault, copies for that part alone take less memory.
    for state, at in places[:: -1 if culprit and culprit not in fault.before.loops else 1]:
        users = users_of(state, fault.array)
        loops = [n for n in state.loops if users and all(n in user.nest for user in users)]
        loops = [loop for loop in loops if loop not in fault.kept]
        for chosen in filter(None, ([loop for loop in loops if loop == culprit], loops)):
            arguments = {"privatizing_inames": ",".join(chosen), "only_var_names": ",".join(names)}
            step = Step("privatize_temporaries_with_inames", arguments)
            yield fault.fix([(step, f"privatize {_listed(names)} over {_listed(chosen)}")], at)


def address_spaces(fault: Fault) -> Iterator[Fix]:
    """Narrower memory for a temporary that races, and wider for one that hides a write."""
    name, tags = fault.array, fault.kernel.tags.values()
    if name not in temporaries(fault.kernel) or not any(map(is_hardware, tags)):
        return
    array = fault.kernel.arrays[name]
    spaces = {"auto": ["local", "global"], "private": ["local", "global"], "local": ["global"]}
    if fault.finding.kind == "race":
        chosen = fault.before.arrays.get(name, array).space != array.space
        spaces = {} if chosen else {"global": ["local", "private"], "local": ["private"]}
    for space in spaces.get(array.space, ()):
        step = Step("set_temporary_address_space", {"temp_var_names": name, "address_space": space})
        yield fault.fix([(step, f"make `{name}` {space} (set_temporary_address_space)")])


def synchronizing(fault: Fault) -> Iterator[Fix]:
    """For a race: atomic updates, or a loop for each statement, with a barrier in between."""
    loop = fault.finding.loop
    if fault.finding.kind != "race":
        return
    step = Step("make_atomic", {"within": f"writes:{fault.array}"})
    yield fault.fix([(step, f"make the update of `{fault.array}` atomic (make_atomic)")])
    # Where the statements had loops of their own, this would only undo their fusion.
    if len({i.statement for i in fault.finding.iterations}) > 1 and all(
        fault.loops_around(fault.array)
    ):
        words = f"give the statements of `{loop}` loops of their own (distribute)"
        yield fault.fix([(Step("distribute", {"iname": loop}), words)])


def parallel_reduction(fault: Fault) -> Iterator[Fix]:
    """Partial results and a second launch, for a reduction that was spread over work-groups."""
    kernel, loop = fault.kernel, fault.finding.loop
    reduced = next((s.reduction_loops for s in kernel.statements if loop in s.reduction_loops), ())
    if loop is None or not reduced:
        return
    # The step that split the loop gives way too, and leaves its length to the groups.
    at = next(n for n, state in enumerate(kernel.states) if loop in state.loops) or fault.blamed
    start, split = kernel.states[at - 1], kernel.states[at]
    whole = next((name for name in start.loops if name not in split.loops), loop)
    arguments = {"iname": whole, "group_size": split.step.arguments.get("inner_length", 256)}
    words = f"use parallelize_reduction on `{whole}`, which makes two launches,"
    moves: list[Move] = [(Step("parallelize_reduction", arguments), words)]
    fix = fault.fix(moves, at, replaces=1)
    if at < fault.blamed:
        tags = {
            n: t for n, t in kernel.tags.items() - fault.before.tags.items() if n not in reduced
        }
        tagging = [Step("tag_inames", {"iname_to_tag": dict(sorted(tags.items()))})] * bool(tags)
        steps = (*kernel.history[at + 1 : fault.blamed], *tagging, *fix.steps)
        fix = Fix(steps, at, fault.blamed - at + 1, f"{fix.advice[:-1]} and its tags.")
    yield fix
