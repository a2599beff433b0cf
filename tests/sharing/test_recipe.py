import difflib
import errno
import json
import os
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import xfbench as xb
from tests.sharing import kernels
from xfbench import limits
from xfbench.sharing import recipe

HERE = Path(__file__).parent


@pytest.fixture
def path(tmp_path):
    return tmp_path / "k.xf.json"


def content(session):
    """All that a session holds, without its ids."""
    states = {
        (str(node.kernel.history), node.kernel.fingerprint): node.measurements
        for node in session.nodes
    }
    return states, str(session.kernel.history), session.sizes


def test_a_workbench_keeps_its_branches_sizes_and_times(path):
    session = kernels.busy_session()
    xb.save(SimpleNamespace(session=session), path)
    again = recipe.load_session(path)
    assert content(again) == content(session)
    assert xb.load(path).fingerprint == session.kernel.fingerprint
    assert recipe.dumps(again) == path.read_text("utf-8")


def test_a_file_of_version_1_still_loads():
    session = recipe.load_session(HERE / "version_1.xf.json")
    assert content(session) == content(kernels.busy_session())
    files = sorted(file.name for file in HERE.glob("version_*.xf.json"))
    assert files == [f"version_{n}.xf.json" for n in range(1, recipe.VERSION + 1)]


def test_a_changed_step_or_line_of_the_kernel_is_one_line_of_diff():
    def changed(old, new):
        lines = difflib.ndiff(recipe.dumps(old).splitlines(), recipe.dumps(new).splitlines())
        return [line for line in lines if line[0] == "+"]

    k = kernels.matmul()
    assert len(changed(xb.split_iname(k, "i", 4), xb.split_iname(k, "i", 8))) == 1
    one, other = (xb.make_kernel("{[i]: 0<=i<n}", f"a[i] = 1\nb[i] = {x}\nc[i] = 3") for x in "25")
    assert [line[1:].strip() for line in changed(one, other)] == ['"b[i] = 5",']


def test_infinity_is_saved_as_strict_json(path):
    k = xb.tag_inames(kernels.matmul(), "i:g.0", force=float("inf"))
    xb.save(k, path)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert xb.load(path).history == k.history


@pytest.mark.parametrize(
    "editor",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n  ", "\r\n\t").encode(),
        lambda text: json.dumps(json.loads(text), sort_keys=True, separators=",:").encode(),
        lambda text: json.dumps({"$schema": "x", **json.loads(text)}, indent=8).encode(),
        lambda text: json.dumps(json.loads(text, parse_int=float)).encode(),
    ],
    ids=["BOM", "UTF-16", "CRLF and tabs", "sorted and minified", "a key of its own", "1.0"],
)
def test_a_recipe_saved_by_another_editor_loads(path, editor):
    session = kernels.busy_session()
    path.write_bytes(editor(recipe.dumps(session)))
    loaded, expected = (
        sorted(node.kernel.fingerprint for node in s.nodes)
        for s in (recipe.load_session(path), session)
    )
    assert loaded == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "up to version 1"),
        ('"version": 1', '"version": true', '"version" must be a whole number'),
        ('"version": 1,', '"version": 1', "line 4, column 3"),
        ('"version": 1', '"version": 1, "version": 1', "'version' appears twice"),
        ("xfbench recipe", "other", "not a recipe"),
        ('"split_iname", "arg', '"split_inam", "arg', "step 1: .*Did you mean 'split_iname'"),
        ('"split_iname", "arg', '"__import__", "arg', "step 1: There is no transformation"),
        ('"split_iname", "arg', '"make_kernel", "arg', "step 1, make_kernel"),
        ('"split_iname": "j"', '"split_iname": "q"', "step 2, split_iname: There is no loop"),
        ('"inner_length": 8', '"inner_length": 0', "step 2, split_iname: .*at least 1"),
        ('"inner_length": 8', '"length": 8', "step 2, split_iname"),
        ("j_inner:unr", "j_inner:what", "branch 2, step 3, tag_inames"),
        ('"from": {"branch": 0', '"from": {"branch": 1', 'branch 1: "from": "branch"'),
        ('"median": 0.004', '"median": NaN', 'measurement 1: "median"'),
        ('"n": 32', '"n": "32"', '"sizes": n must be a whole number'),
        ('"n": 32', '"<b>": 32', "not the name of a size"),
    ],
)
def test_damage_is_named_with_its_place(path, old, new, message):
    text = recipe.dumps(kernels.busy_session())
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")
    with pytest.raises(xb.RecipeError, match=rf"k\.xf\.json: .*{message}"):
        recipe.load_session(path)


def test_a_stored_verdict_is_not_trusted(path):
    data = json.loads(recipe.dumps(kernels.refuted()))
    for part in (data, *data["steps"]):
        part["verdict"] = "proved"
    path.write_text(json.dumps(data))
    assert xb.prove(xb.load(path)).status == "refuted"


def test_what_is_not_a_file_or_a_kernel_is_refused(tmp_path):
    for bad in (tmp_path, tmp_path / "missing.xf.json", "a\0b", 3):
        with pytest.raises(xb.RecipeError):
            xb.load(bad)
    for bad in (tmp_path, tmp_path / "missing" / "k.xf.json", "a\0b", None):
        with pytest.raises(xb.RecipeError):
            xb.save(kernels.matmul(), bad)
    with pytest.raises(xb.Error, match="Expected a kernel"):
        xb.save(tmp_path / "k.xf.json", kernels.matmul())
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    xb.save(kernels.matmul(), path)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        with pytest.raises(xb.RecipeError, match="No space left"):
            xb.save(kernels.tiled_matmul(), path)
    assert list(path.parent.iterdir()) == [path]
    assert len(xb.load(path).history) == 1
    xb.save(kernels.tiled_matmul(), path)
    assert len(xb.load(path).history) == 3


def test_a_read_only_file_is_not_replaced(path, monkeypatch):
    xb.save(kernels.matmul(), path)
    # Root may write to any file, whatever its mode.
    monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(xb.RecipeError, match="read-only"):
        xb.save(kernels.tiled_matmul(), path)
    assert len(xb.load(path).history) == 1


def test_saving_keeps_links_and_permissions(path):
    xb.save(kernels.matmul(), path)
    path.chmod(0o640)
    link = path.with_name("link.xf.json")
    link.symlink_to(path)
    xb.save(kernels.tiled_matmul(), link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert len(xb.load(path).history) == 3


UNDER_CAPS = """
import resource, sys
import xfbench as xb
from tests.sharing import kernels

resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for path in sys.argv[2:]:
    try:
        xb.load(path)
    except xb.Error as error:
        print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
try:
    xb.save(kernels.tiled_matmul(), sys.argv[1])
except xb.Error as error:
    print(error)
"""


def test_limits_and_a_write_cut_short_under_caps_on_memory_and_time(path, tmp_path):
    data = json.loads(recipe.dumps(kernels.tiled_matmul()))
    step = data["steps"][1]
    deep = json.dumps(data).replace('"i"', "[" * 100 + "]" * 100)
    texts = {
        "larger than the limit": " " * (limits.RECIPE_BYTES + 1),
        "nested past the limit": "[" * 1_000_000,
        "The nesting of step 1": deep,
        "thousands of digits": "1" * 100_000,
        "The number of steps": json.dumps(data | {"steps": [step] * 50_000}),
        "The number of states": json.dumps(data | {"branches": [{"steps": [step]}] * 20_000}),
    }
    files = [tmp_path / f"{number}.xf.json" for number in range(len(texts))]
    for file, text in zip(files, texts.values(), strict=True):
        file.write_text(text)
    xb.save(kernels.matmul(), path)
    command = [sys.executable, "-B", "-c", UNDER_CAPS, path, *files]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    lines = subprocess.check_output(command, cwd=HERE.parents[1], env=environment, text=True)
    for expected, line in zip([*texts, "File too large"], lines.splitlines(), strict=True):
        assert expected in line
    assert len(xb.load(path).history) == 1
