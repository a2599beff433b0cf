"""What is exported is run, or parsed as its reader would."""

import os
import re
import runpy
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import xfbench as xb
from tests.sharing import kernels
from xfbench.sharing.session import Measurement, Session

ROOT = Path(__file__).parents[2]


def elements(path):
    found = []
    parser = HTMLParser()
    parser.handle_starttag = lambda name, attributes: found.append((name, dict(attributes)))
    parser.feed(path.read_text("utf-8"))
    return found


@pytest.mark.parametrize("comment", ["plain", kernels.HOSTILE, 'ends in a quote"'])
def test_a_script_rebuilds_the_kernel(tmp_path, comment):
    k = kernels.with_comment(comment)
    (path,) = xb.export(k, tmp_path / "steps.py")
    rebuilt = runpy.run_path(path)["k"]
    assert rebuilt.history == k.history
    assert xb.generate_opencl(rebuilt) == xb.generate_opencl(k)


def test_a_notebook_has_a_cell_for_each_step_and_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    (path,) = xb.export(kernels.busy_session(), tmp_path / "steps.ipynb")
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)

    def printed():
        steps = [cell for cell in notebook.cells if cell.source.startswith("k = xb.")]
        return ["".join(output.text for output in cell.outputs) for cell in steps]

    stored = printed()
    assert len(stored) == 3
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert printed() == stored
    assert "proved" in notebook.cells[-2].outputs[0].data["text/plain"]


def test_a_page_is_offline_and_keeps_text_as_text(tmp_path):
    session = Session(kernels.with_comment(kernels.HOSTILE), {"n": 8})
    session.record(1, Measurement("<img src=x onerror=alert(1)>", {"n": 8}, 0.002))
    (path,) = xb.export(session, tmp_path / "steps.html")
    found = elements(path)
    assert not {name for name, _ in found} & {"img", "link", "iframe", "a"}
    assert [name for name, _ in found].count("script") == 1  # The player.
    assert not [key for _, attributes in found for key in attributes if key.startswith("on")]
    assert sum(name == "svg" for name, _ in found) == 2 * 2 + 1
    text = path.read_text("utf-8")
    assert "&lt;script&gt;alert(1)" in text
    assert "&lt;img src=x" in text


@pytest.mark.parametrize(
    ("figure", "word"), [(None, "i_outer"), ("domain", "i"), ("graph", "c"), ("timing", "1 ms, 4x")]
)
def test_a_figure_is_an_svg_document(tmp_path, figure, word):
    (path,) = xb.export(kernels.busy_session(), tmp_path / "figure.svg", figure=figure)
    root = ElementTree.parse(path).getroot()
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    assert word in "".join(root.itertext())


def test_times_from_different_devices_are_not_drawn_together(tmp_path):
    session = kernels.busy_session()
    session.record(1, Measurement("Some GPU", session.sizes, 7.0))
    (path,) = xb.export(session, tmp_path / "times.svg", figure="timing")
    assert re.findall(r">(\d+ m?s)", path.read_text("utf-8")) == ["4 ms", "1 ms"]


@pytest.mark.device
def test_steps_can_be_timed_for_an_export(tmp_path):
    session = Session(kernels.refuted())
    with pytest.warns(xb.Notice, match="Step 2 is not timed"):
        xb.export(session, tmp_path / "t.svg", figure="timing", time=True, sizes={"n": 9, "m": 9})
    assert [len(node.measurements) for node in session.nodes] == [1, 1, 0]
    assert session.sizes == {}


def test_opencl_is_headed_by_its_verdict_and_launch_sizes(tmp_path):
    k = kernels.tiled_matmul()
    text = xb.export(k, tmp_path / "mm.cl")[0].read_text("utf-8")
    assert "// Verdict: proved" in text
    assert "local size (8, 4)" in text
    plain = re.sub(r"#if defined.*?#else\n|#endif\n", "", text, flags=re.DOTALL)
    assert plain.endswith(xb.generate_opencl(k))
    text = xb.export(kernels.refuted(), tmp_path / "bad.cl")[0].read_text("utf-8")
    assert "// Verdict: refuted since step 2" in text


def test_a_strangers_text_stays_in_comments(tmp_path):
    k = kernels.with_comment(f"{kernels.HOSTILE} {'??/' * 70} {chr(92) * 200}")
    text = xb.export(k, tmp_path / "k.cl")[0].read_text("utf-8")
    for line in text.removesuffix(xb.generate_opencl(k)).strip().splitlines():
        assert line.startswith("//")
        assert not line.endswith("\\")
        assert "??" not in line


def wavefront():
    k = xb.make_kernel(
        "{[t,v]: 1<=t<np and 0<=v<n}", "u[t,v] = u[t-1,v+1] + s", dtypes={"u,s": "float32"}
    )
    return xb.split_iname(k, "v", 4, outer_tag="g.0", inner_tag="l.0")


def two_launches():
    k = xb.make_kernel("{[i]: 0<=i<n}", "total[0] = sum(i, a[i])", dtypes={"a": "int32"})
    return xb.parallelize_reduction(k, "i")


def other_layouts():
    k = xb.tag_array_axes(kernels.tiled_matmul(), "a", "f,f")
    return xb.add_padding(k, "c", 0, 64)


LAUNCH = """
import sys
import numpy as np
sys.modules["xfbench"] = sys.modules["islpy"] = None
import k_launcher
np.savez("out.npz", **k_launcher.run({n: v[()] for n, v in np.load("in.npz").items()}))
k_launcher.KERNEL.try_out(["n=0"])
assert k_launcher.converted("a", [255, 2.0], "uint8").tolist() == [255, 2]
for lossy in (256, -1, 2.5):
    try:
        sys.exit(f"{lossy} became {k_launcher.converted('a', [1, lossy], 'uint8')}")
    except ValueError as error:
        assert f"a holds {lossy}" in str(error)
"""


@pytest.mark.device
@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (other_layouts, {"a": (7, 5), "b": (5, 11)}),
        (wavefront, {"u": (5, 10), "s": ()}),
        (two_launches, {"a": (1000,)}),
    ],
)
def test_a_launcher_needs_no_xfbench(tmp_path, rng, make, shapes):
    k = make()
    dtype = "int32" if make is two_launches else "float32"
    inputs = {name: rng.integers(-4, 5, shape).astype(dtype) for name, shape in shapes.items()}
    assert [p.name for p in xb.export(k, tmp_path / "k.cl", launcher=True)][1] == "k_launcher.py"
    np.savez(tmp_path / "in.npz", **inputs)
    environment = os.environ | {"PYOPENCL_NO_CACHE": "1"}
    subprocess.run([sys.executable, "-c", LAUNCH], cwd=tmp_path, env=environment, check=True)
    got, expected = np.load(tmp_path / "out.npz"), xb.run(k, inputs)
    assert sorted(got) == sorted(expected)
    for name in expected:
        np.testing.assert_array_equal(got[name], expected[name])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("k.pdf", {}, "must end in"),
        ("k.py", {"launcher": True}, "goes with a .cl"),
        ("k.html", {"figure": "nest"}, "into a .svg"),
        ("k.svg", {"figure": "grph"}, "Did you mean 'graph'"),
        ("k.svg", {"figure": "timing"}, "No step has been timed"),
        ("k.html", {"sizes": {"n": 1.5}}, "whole number"),
        ("k.html", {"sizes": {"nn": 4}}, "Did you mean 'n'"),
    ],
)
def test_a_malformed_request_writes_nothing(tmp_path, name, options, message):
    with pytest.raises(xb.Error, match=message):
        xb.export(kernels.matmul(), tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []
