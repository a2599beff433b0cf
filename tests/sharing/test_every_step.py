"""Every transformation through a recipe and a script, and with a stranger's arguments."""

import inspect
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xfbench as xb
from tests.sharing import kernels
from tests.sharing.every_step import examples
from xfbench.ir.steps import REGISTRY
from xfbench.sharing import recipe, script

NAMES = sorted(REGISTRY)
MARK = "EVIL"
TEXTS = [
    f"x; {MARK}(); //",
    f"x */ {MARK}(); /*",
    f"x\n#define {MARK}(",
    f"__import__('os').{MARK}()",
]
VALUES = [*TEXTS, None, True, -1, 0.5, 10**30, "", [], [[1]], [None], TEXTS[:1], {"a": [1]}]
VALUES += [{name: TEXTS[0]} for name in ("i", "a", TEXTS[0])]


def example(name):
    assert name in examples(), f"Add a call of {name} to every_step.py."
    return examples()[name]


@pytest.mark.parametrize("name", NAMES)
def test_it_round_trips_to_the_same_opencl(name):
    k = example(name)
    namespace = {}
    exec(script.script(k.history), namespace)
    # Some editors sort keys.
    resorted = json.dumps(json.loads(recipe.dumps(k)), sort_keys=True)
    for again in (recipe.loads(recipe.dumps(k)).kernel, namespace["k"]):
        assert again.history == k.history
        assert xb.generate_opencl(again) == xb.generate_opencl(k)
    assert xb.generate_opencl(recipe.loads(resorted).kernel) == xb.generate_opencl(k)


@pytest.mark.parametrize("name", NAMES)
def test_a_strangers_argument_is_refused_or_never_becomes_code(name):
    data = json.loads(recipe.dumps(example(name)))
    arguments = data["steps"][-1]["arguments"]
    faults = []
    parameters = inspect.signature(REGISTRY[name].function).parameters
    for key in sorted({*parameters, *arguments} - {"kernel"}):
        for value in VALUES:
            data["steps"][-1]["arguments"] = arguments | {key: value}
            try:
                kernel = recipe.loads(json.dumps(data)).kernel
                if MARK in str(value):
                    assert MARK not in xb.generate_opencl(kernel), (key, value)
            except xb.Error as error:
                if error.__cause__ and not isinstance(error.__cause__, xb.Error):
                    faults.append(f"{key}={value!r}: {error.__cause__!r}")
    assert not faults, "\n".join(faults)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["$lines", "$float", "steps", "call", "step"]), inner)
    ),
    max_leaves=5,
)
FUZZ = settings(max_examples=300, deadline=None, derandomize=True, database=None)


@pytest.fixture(scope="module")
def text():
    return recipe.dumps(kernels.busy_session())


def loads_or_is_refused(content):
    try:
        session = recipe.loads(content)
    except xb.Error as error:
        assert str(error).startswith("The recipe: ")
    else:
        assert len(recipe.loads(recipe.dumps(session)).nodes) == len(session.nodes)


def places(data):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield data, key
            yield from places(data[key])


@FUZZ
@given(draw=st.data())
def test_any_part_may_be_replaced_or_missing(text, draw):
    data = json.loads(text)
    found = list(places(data))
    owner, key = found[draw.draw(st.integers(0, len(found) - 1))]
    if draw.draw(st.booleans()):
        owner[key] = draw.draw(JSON)
    else:
        del owner[key]
    loads_or_is_refused(json.dumps(data))


@FUZZ
@given(at=st.floats(0, 1), lost=st.integers(0, 3) | st.integers(0), new=st.binary(max_size=3))
def test_any_bytes_may_be_damaged(text, at, lost, new):
    content = text.encode()
    start = int(at * len(content))
    loads_or_is_refused(content[:start] + new + content[start + lost :])
