"""What 0.1.0 made public keeps working. observe.py recorded it."""

import json

import pytest

import xfbench as xb
from tests.released import observe
from xfbench.sharing import recipe

INTERFACE = json.loads((observe.HERE / "interface.json").read_text("utf-8"))
NAMES = json.loads((observe.HERE / "names.json").read_text("utf-8"))
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def takes_the_same_calls(old, new):
    """Whether parameters were only added, as optional ones behind the old positional ones."""
    # One that was required may have become optional.
    new = [[*p[:2], None] if [*p[:2], None] in old else p for p in new]
    by_position = [[p for p in each if p[1] in POSITIONAL] for each in (old, new)]
    added = [p for p in new if p not in old]
    return (
        all(p in new for p in old)
        and by_position[1][: len(by_position[0])] == by_position[0]
        and all(default is not None or kind.startswith("VAR") for _, kind, default in added)
    )


def test_a_changed_signature_is_noticed():
    a, b = ["a", POSITIONAL[1], None], ["b", POSITIONAL[1], "1"]
    assert takes_the_same_calls([a], [a, b])
    for new in ([a], [b, a], [a, ["b", POSITIONAL[1], "2"]], [a, b, ["c", "KEYWORD_ONLY", None]]):
        assert not takes_the_same_calls([a, b], new)


def test_the_public_names_and_signatures_stay():
    now = observe.interface()
    assert INTERFACE.keys() - now.keys() == set()
    # What took any arguments and ignored them may name those that loopy takes.
    pinned = {name: old for name, old in INTERFACE.items() if old and old[0][0] != "_"}
    changed = [name for name, old in pinned.items() if not takes_the_same_calls(old, now[name])]
    assert {name: now[name] for name in changed} == {}


def kernel_of(name):
    return recipe.loads(json.dumps(NAMES[name]["recipe"])).kernel


def recorded(name):
    return {key: value for key, value in NAMES[name].items() if key != "recipe"}


@pytest.mark.parametrize("name", NAMES)
def test_a_version_1_recipe_gives_the_same_names(name):
    assert observe.names(kernel_of(name)) == recorded(name)


@pytest.mark.parametrize("name", xb.gallery.names())
def test_a_gallery_schedule_gives_the_same_names(name):
    assert observe.names(xb.gallery.get(name).scheduled) == recorded(f"gallery {name}")


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("spec", observe.CONTRACTIONS)
def test_tile_contraction_gives_the_same_names(spec, target):
    assert observe.names(observe.tiled(spec, target)) == recorded(f"contraction {spec} {target}")
