import base64
import dataclasses
import json
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from bs4 import BeautifulSoup

import xfbench as xb
from tests.views.kernels import chain, matmul, stencil, tiled_matmul
from xfbench.backends.device import Device, Devices
from xfbench.runtime.results import Mismatch
from xfbench.tuning.results import Ceilings, Roofline, RooflinePoint, Trial, Tuning
from xfbench.verify import Finding, Iteration, Verdict
from xfbench.views.display import as_html
from xfbench.views.graph import graph_svg
from xfbench.views.markup import note
from xfbench.views.nest_figure import nest_svg
from xfbench.views.violations import judged
from xfbench.views.witnesses import mismatch_map

MARKUP = '<script>alert(1)</script>"><b id=x>&lt; $x$ \\N\x00'
SIZES = {"n": 8, "m": 8, "l": 8}


def page(html):
    return BeautifulSoup(html, "html.parser")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda k: k, "a_fetch"),
        (lambda k: k.history, 'split_iname("k", 4)'),
        (xb.prove, "proved"),
        (xb.dependences, "carried by k_outer"),
        (lambda k: xb.explain(k, "k_inner"), "comes from step 2"),
        (xb.variance, "reused along"),
        (lambda k: xb.stride(k, "b", "j_inner", explain=True), "stride 1"),
        (xb.memory_accesses, "coalesced"),
        (lambda k: xb.counts(k, SIZES), "1,024 operations"),
        (lambda k: xb.Goal(parallel="i,k").mark(k), "2 of 3 parts met"),
        (lambda k: xb.views.history(k), "proved"),
        (lambda k: xb.views.memory(k, SIZES), "Local memory: 64 B"),
        (lambda k: xb.views.findings(xb.interchange(stencil(), "t", "i")), "t=2, i=0"),
    ],
)
def test_results_show_in_a_notebook(make, words):
    assert words in page(make(tiled_matmul())._repr_html_()).select_one(".xf").text


@pytest.mark.device
def test_each_step_is_timed_but_a_refuted_one():
    k = xb.interchange(xb.interchange(stencil(), "t", "i"), "t", "i")
    shown = page(xb.views.timing(k, {"T": 64, "n": 64})._repr_html_())
    assert [bool(row.select(".xf-bar")) for row in shown.select("tbody tr")] == [True, False, True]
    assert "Step 1:" in shown.text and "with T = 64, n = 64" in shown.text
    assert "Step 1:" in repr(xb.views.timing(k.states[1], {"T": 2}))


def test_the_graph_has_kinds_distances_and_red_violations():
    assert "flow (1, -1)" in xb.views.dependences(stencil()).source
    assert "violated" not in graph_svg(stencil())
    bundle = xb.views.dependences(xb.interchange(stencil(), "t", "i"))._repr_mimebundle_()
    assert 'class="edge violated"' in bundle["image/svg+xml"]


def test_a_graph_of_fifty_statements_stays_narrow():
    root = ET.fromstring(graph_svg(chain(50)))
    assert float(root.get("width").removesuffix("pt")) < 600
    assert "read by 50 statements" in root.itertext()


def squares(wrong, unwritten):
    shown = page(mismatch_map(Mismatch("o", wrong, unwritten, wrong, wrong)))
    return {path.text: path["d"].count("M") for path in shown.select("path")}, shown.text


def test_pictures_survive_a_page_that_drops_svg_elements():
    wrong = np.eye(2, dtype=bool)
    graph = xb.views.dependences(stencil())._repr_mimebundle_()["text/html"]
    for html, word in ((as_html(Mismatch("o", *[wrong] * 4)), "written"), (graph, "flow")):
        image = ET.fromstring(base64.b64decode(page(html).img["src"].partition(",")[2]))
        assert image.tag.endswith("}svg") and word in "".join(image.itertext())


def test_the_map_tells_wrong_from_unwritten():
    wrong, unwritten = np.eye(3, 4, dtype=bool), np.zeros((3, 4), bool)
    unwritten[0, 3] = True
    assert squares(wrong, unwritten)[0] == {"right": 8, "wrong": 3, "never written": 1}


@pytest.mark.parametrize("shape", [(), (1_000_003,), (1000, 999), (7, 90, 11)])
def test_one_wrong_element_shows_in_an_array_of_any_shape(shape):
    wrong = np.zeros(shape, bool)
    wrong[tuple(length - 1 for length in shape)] = True
    counts, _ = squares(wrong, np.zeros(shape, bool))
    assert counts["wrong"] == 1 and sum(counts.values()) <= 64 * 64


def test_charts_place_their_points():
    trials = [Trial("f", {"t": n}, "timed", 1 / n, elapsed=n) for n in (1, 2, 4)]
    tuning = Tuning({}, 10, 5, (*trials, Trial("f", {}, "crashed")), {}, "running")
    heights = [float(dot["cy"]) for dot in page(as_html(tuning)).select("circle")]
    assert heights[2] - heights[1] == pytest.approx(heights[1] - heights[0], abs=0.3)
    points = (
        RooflinePoint(0, "a", xb.counts(matmul(), SIZES), 1e-6),
        RooflinePoint(1, "b", None, None),
    )
    roofline = Roofline(Ceilings("d", "float32", 1e11, 1e10), SIZES, points, ())
    assert len(page(as_html(roofline)).select("circle")) == 1

    transpose = xb.make_kernel("{[i,j]: 0<=i,j<10}", "b[i,j] = a[j,i]", dtypes={"a": "float32"})
    points = (RooflinePoint(0, "a", xb.counts(transpose), 1e-6),)
    shown = page(as_html(Roofline(roofline.ceilings, {}, points, ())))
    assert "no floating-point arithmetic" in shown.text and "moves 0.8 GB/s" in shown.text
    assert not shown.select("svg")


def test_a_caret_is_set_in_the_font_of_its_line():
    with pytest.raises(xb.ParseError) as caught:
        xb.make_kernel("{[i,j]: 1<=i,j<n}", "o[i,j] = u[i-1,j] + u[i+1] + u[i,j+1]")
    line, caret = page(note(str(caught.value))).select_one("code.xf-excerpt").text.splitlines()
    assert line[caret.index("^") :].startswith("u[i+1] ")


def hostile_kernel():
    """Past the checks of the language, so that the views' own escaping is what is tested."""
    k = stencil()
    statement = dataclasses.replace(k.statements[0], id=MARKUP, role=MARKUP)
    step = dataclasses.replace(k.step, arguments={MARKUP: MARKUP}, notices=(MARKUP,))
    return dataclasses.replace(k, statements=(statement,), step=step)


def test_text_never_becomes_markup():
    k = hostile_kernel()
    finding = Finding(MARKUP, f"`{MARKUP}` {MARKUP}", iterations=(Iteration(MARKUP, role=MARKUP),))
    trial = Trial(MARKUP, {MARKUP: MARKUP}, "timed", 1.0, device=MARKUP)
    results = [k, k.history, xb.dependences(k), Verdict("refuted", (finding,), 1, MARKUP)]
    results += [
        Devices([Device(MARKUP, MARKUP)]),
        xb.Goal(MARKUP),
        Tuning({}, 1, 1, (trial,), {}, "budget"),
    ]
    for html in [*map(as_html, results), graph_svg(k), nest_svg(k), xb.views.nest(k)._repr_html_()]:
        shown = page(html)
        assert not shown.select("script, #x") and "<script>alert(1)</script>" in shown.text
    assert MARKUP[:-1] + "\ufffd" in ET.fromstring(graph_svg(k)).itertext()
    plotted = json.dumps(xb.views.domain(k, finding=finding).to_dict(), default=list)
    assert "&lt;script&gt;" in plotted and "<script" not in plotted and "$" not in plotted


@pytest.mark.parametrize("name", xb.views.__all__)
def test_a_view_refuses_what_is_no_kernel(name):
    wrong = None if name == "fragments" else "c[i] = 1"  # There a text names an instruction.
    with pytest.raises(xb.ArgumentError, match="Expected a kernel"):
        getattr(xb.views, name)(*[wrong] * (2 if name == "compare" else 1))


def test_the_proof_decides_what_is_red():
    swapped = xb.interchange(stencil(), "t", "i")
    found, refuted = xb.dependences(swapped), xb.prove(swapped)
    cleared = judged(found, Verdict("proved"))
    assert found.violated and not cleared.violated
    for missed in (cleared, dataclasses.replace(found, edges=())):
        (edge,) = judged(missed, refuted).violated
        assert (edge.kind, edge.array, edge.violation) == ("flow", "u", refuted.findings[0].message)
