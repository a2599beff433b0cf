"""Recipes: a kernel's steps, and a workbench's branches and measurements, in a `.xf.json` file.

docs/recipes.md describes the format. A recipe holds no verdict and no code: loading it calls
registered transformations, which check their own arguments, with plain data.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from xfbench import limits
from xfbench.errors import Error, LimitError, RecipeError, quietly, unknown_name
from xfbench.ir.kernel import PARTS, Kernel, Step
from xfbench.ir.steps import REGISTRY, apply_step, phase
from xfbench.sharing import document, files
from xfbench.sharing.document import amount, expect, member, whole
from xfbench.sharing.session import Measurement, Node, Session, session_of
from xfbench.teaching import Goal

FORMAT = "xfbench recipe"
VERSION = 1
_TIMES = ("measurements", "function_times")

#: A state in a file: the number of its branch (0 for the main one) and of its step.
Address = tuple[int, int]


def save(source: object, path: files.PathLike) -> None:
    """Write a recipe: of a kernel its steps, of a workbench also branches, sizes, times, goal.

    The file is replaced at once, so a failed save leaves the old one as it was.
    """
    files.write(path, dumps(source))


def load(path: files.PathLike) -> Kernel:
    """The kernel of a recipe, with its history, made by replaying the steps.

    No code from the file is run. `xb.Workbench.open(path)` also brings back the other branches,
    the sizes, the times and the goal.
    """
    content = files.read(path, limits.RECIPE_BYTES)
    with _reading(str(path)):
        return _replay(None, _parse(content).branches[0].calls)


def load_session(path: files.PathLike) -> Session:
    """All that a recipe holds."""
    return loads(files.read(path, limits.RECIPE_BYTES), str(path))


def first_steps(path: files.PathLike) -> list[tuple[str, dict[str, Any]]]:
    """The name and arguments of each step 0 in a recipe. Nothing is replayed."""
    branches = _parse(files.read(path, limits.RECIPE_BYTES)).branches
    return [(b.calls[0].name, b.calls[0].arguments) for b in branches if b.start is None]


def dumps(source: object) -> str:
    """The text that `save` writes."""
    return text_of(to_data(session_of(source))[0])


def to_data(session: Session) -> tuple[dict[str, Any], dict[int, dict[str, int]]]:
    """The content of a recipe, and by its id the address of each state in that."""
    limits.enforce("The number of states", len(session.nodes), limits.RECIPE_STATES)
    branches = _branches(session)
    addresses = {
        node.id: {"branch": number, "step": node.number}
        for number, branch in enumerate(branches)
        for node in branch
    }
    nodes = [node for branch in branches for node in branch]
    optional = {
        "sizes": {name: int(value) for name, value in session.sizes.items()},
        "goal": session.goal and document.encode(session.goal.to_data()),
        "branches": [
            {"from": None if (p := branch[0].parent) is None else addresses[p], **_steps(branch)}
            for branch in branches[1:]
        ],
        **{
            key: [addresses[n.id] | _measurement_data(m) for n in nodes for m in getattr(n, key)]
            for key in _TIMES
        },
    }
    data = {"format": FORMAT, "version": VERSION, **_steps(branches[0])}
    return data | {key: value for key, value in optional.items() if value}, addresses


def text_of(data: dict[str, Any]) -> str:
    """The text of a recipe with this content."""
    text = document.layout(data) + "\n"
    limits.enforce("The size of the recipe in characters", len(text), limits.RECIPE_BYTES)
    return text


def loads(content: str | bytes, name: str = "The recipe") -> Session:
    """The session in the text of a recipe. Errors begin with `name`."""
    return read(content, name)[0]


def read(
    content: str | bytes, name: str, goal: bool = True
) -> tuple[Session, dict[Address, Node], dict[str, Any]]:
    """Like `loads`, with the state at each address, and all the data in the text."""
    limits.enforce(f"{name}: its size", len(content), limits.RECIPE_BYTES)
    with _reading(name):
        recipe = _parse(content)
        session = Session(_replay(None, recipe.branches[0].calls), recipe.sizes)
        nodes = {(0, node.number): node for node in session.path()}
        for number, branch in enumerate(recipe.branches[1:], 1):
            node = None if branch.start is None else nodes[branch.start]
            for call in branch.calls:
                node = session.attach(node, _replay(node.kernel if node else None, [call]))
                nodes[number, node.number] = node
        for record, times in zip(
            (session.record, session.record_function), recipe.times, strict=True
        ):
            for address, measurement in times:
                record(nodes[address].id, measurement)
        if goal and "goal" in recipe.data:
            session.goal = Goal.from_data(document.decode(recipe.data["goal"], '"goal"'))
    return session, nodes, recipe.data


def _branches(session: Session) -> list[list[Node]]:
    """The tree cut into chains. The first ends at the current state; each follows its parent."""
    branches = [session.path()]
    placed = {node.id for node in branches[0]}
    for node in session.nodes:
        if node.id not in placed:
            chain = [node]
            while chain[-1].children:
                chain.append(session.node(chain[-1].children[0]))
            placed.update(link.id for link in chain)
            branches.append(chain)
    return branches


def _steps(nodes: list[Node]) -> dict[str, Any]:
    return {"steps": [_step_data(node.step) for node in nodes]}


def _step_data(step: Step) -> dict[str, Any]:
    data = {"call": step.name, "arguments": document.encode(step.call[1])}
    return data | ({"phases": list(step.phases)} if step.phases else {})


def _measurement_data(measurement: Measurement) -> dict[str, Any]:
    """Six digits are more than a clock gives, and a rate over no time at all is left out."""
    data = {"device": measurement.device, "sizes": dict(measurement.sizes)}
    figures = {k: v for k, v in asdict(measurement).items() if k not in data and v is not None}
    stopped = {"stopped": True} if figures.pop("stopped") else {}
    return data | {key: float(f"{v:.6g}") for key, v in figures.items() if 0 <= v < 1e300} | stopped


@dataclass(frozen=True)
class _Call:
    place: str
    name: str
    arguments: dict[str, Any]
    phases: tuple[str, ...]


@dataclass(frozen=True)
class _Branch:
    start: Address | None
    calls: list[_Call]

    @property
    def first(self) -> int:
        return 0 if self.start is None else self.start[1] + 1


@dataclass(frozen=True)
class _Recipe:
    branches: list[_Branch]
    sizes: dict[str, int]
    times: list[list[tuple[Address, Measurement]]]
    data: dict[str, Any]


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Put the name of the file before errors. The author has seen the steps' notices."""
    try:
        with quietly(), limits.timed("Loading it"):
            yield
    except (RecipeError, LimitError) as error:
        raise type(error)(f"{name}: {error}") from error.__cause__


def _replay(kernel: Kernel | None, calls: list[_Call]) -> Kernel:
    for call in calls:
        try:
            with phase(*call.phases):
                kernel = apply_step(kernel, call.name, call.arguments)
        except Error as error:
            kind = LimitError if isinstance(error, LimitError) else RecipeError
            raise kind(f"{call.place}, {call.name}: {error}") from None
        except Exception as error:
            # Data from a file can take shapes that no call from Python has ever had.
            reason = f"{type(error).__name__}: {error}"
            message = f"{call.place}, {call.name}: its arguments cannot be used ({reason})."
            raise RecipeError(message) from error
    assert kernel is not None
    return kernel


def _parse(content: str | bytes) -> _Recipe:
    """Check the whole file before any step is replayed, so that a refusal is quick."""
    data = document.parse(content)
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise RecipeError(f'this is not a recipe: it lacks "format": "{FORMAT}".')
    version = whole(data.get("version"), '"version"', 1)
    if version > VERSION:
        raise RecipeError(
            f'"version" is {version}, and this xfbench reads recipes up to version {VERSION}. '
            "Install a newer xfbench."
        )
    branches = [_branch(data, None, "")]
    for number, item in enumerate(expect(data.get("branches", []), list, '"branches"'), 1):
        start = expect(item, dict, f"branch {number}").get("from")
        address = None if start is None else _address(start, branches, f'branch {number}: "from"')
        branches.append(_branch(item, address, f"branch {number}"))
    states = sum(len(branch.calls) for branch in branches)
    limits.enforce("The number of states", states, limits.RECIPE_STATES)
    times = [_times(data.get(key, []), key, branches) for key in _TIMES]
    return _Recipe(branches, sizes_in(data.get("sizes", {}), '"sizes"'), times, data)


def _times(data: Any, key: str, branches: list[_Branch]) -> list[tuple[Address, Measurement]]:
    limits.enforce(
        f"The number of {key}", len(expect(data, list, f'"{key}"')), limits.RECIPE_STATES
    )
    places = ((item, f"{key[:-1]} {number}") for number, item in enumerate(data, 1))
    return [(_address(item, branches, place), _measurement(item, place)) for item, place in places]


def _branch(data: dict[str, Any], start: Address | None, name: str) -> _Branch:
    steps = member(data, "steps", list, name or "the recipe")
    if not steps:
        raise RecipeError(f'{name or "the recipe"}: "steps" is empty.')
    branch = _Branch(start, [])
    limits.enforce("The number of steps", branch.first + len(steps) - 1, limits.STEPS)
    for number, step in enumerate(steps, branch.first):
        place = f"{name}, step {number}" if name else f"step {number}"
        call = member(expect(step, dict, place), "call", str, place)
        given = member(step, "arguments", dict, place)
        if call not in REGISTRY and PARTS not in given:
            raise RecipeError(f"{place}: {unknown_name('transformation', call[:200], REGISTRY)}")
        arguments = {key: document.decode(value, place) for key, value in given.items()}
        listed = expect(step.get("phases", []), list, f'{place}: "phases"')
        limits.enforce(f"The nesting of the phases of {place}", len(listed), limits.RECIPE_DEPTH)
        phases = tuple(expect(name, str, f"{place}: each phase") for name in listed)
        branch.calls.append(_Call(place, call, arguments, phases))
    return branch


def _address(data: Any, branches: list[_Branch], place: str) -> Address:
    expect(data, dict, place)
    number = whole(data.get("branch"), f'{place}: "branch"', 0, len(branches) - 1)
    first, count = branches[number].first, len(branches[number].calls)
    return number, whole(data.get("step"), f'{place}: "step"', first, first + count - 1)


def sizes_in(data: Any, place: str) -> dict[str, int]:
    """`data`, which must give a whole number for each name."""
    for name in expect(data, dict, place):
        if not name.isidentifier():
            raise RecipeError(f"{place}: {name[:80]!r} is not the name of a size.")
    return {name: whole(value, f"{place}: {name}", -(2**62)) for name, value in data.items()}


def _measurement(data: dict[str, Any], place: str) -> Measurement:
    rates = [key for key in ("spread", "gflops", "gbps") if data.get(key) is not None]
    return Measurement(
        member(data, "device", str, place),
        sizes_in(member(data, "sizes", dict, place), f'{place}: "sizes"'),
        **{key: amount(data.get(key), f'{place}: "{key}"') for key in ("median", *rates)},
        stopped=data.get("stopped") is True,
    )
