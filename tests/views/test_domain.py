import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from tests.views.kernels import matmul, stencil, tiled_matmul
from xfbench import limits
from xfbench.views import marked
from xfbench.views.domain_figure import cloud_svg, domain_svg
from xfbench.views.domain_plot import colours, domain_plot
from xfbench.views.points import Choice, cloud, of_finding


def triangle():
    return xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<=i}", "o[i,j] = 1", dtypes={"o": "int32"})


def places(found):
    return {point.place for point in found.points}


def test_tiles_show_on_the_original_loops():
    found = cloud(xb.tile(triangle(), "i,j", (4, 3)), Choice(sizes={"n": 9}))
    assert found.choice.loops == ("original i", "original j")
    assert places(found) == {(i, j) for i in range(9) for j in range(i + 1)}
    shades = {}
    for point, colour in zip(found.points, colours(found), strict=True):
        shades.setdefault((point.place[0] // 4, point.place[1] // 3), set()).add(colour)
    assert all(len(shade) == 1 for shade in shades.values())
    assert len({*shades[0, 0], *shades[1, 0], *shades[0, 1], *shades[1, 1]}) == 4


def test_a_skewed_loop_is_drawn_either_way():
    k, sizes = xb.skew(stencil(), "i", "t"), {"T": 3, "n": 2}
    assert places(cloud(k, Choice(None, ("t", "i"), sizes))) == {(1, 1), (1, 2), (2, 2), (2, 3)}
    original = cloud(k, Choice(None, ("t", "original i"), sizes))
    assert places(original) == {(1, 0), (1, 1), (2, 0), (2, 1)}


def test_the_tiles_of_a_skewed_nest_are_found():
    k = xb.tile(xb.skew(stencil(), "i", "t", 2), "t,i", (4, 3))
    assert cloud(k, Choice()).groups == ("t_outer", "i_outer")


def test_another_loop_is_fixed_or_projected_out():
    choice = Choice(loops=("j",), sizes={"n": 6})
    assert len(cloud(triangle(), choice).points) == 6
    assert len(cloud(triangle(), Choice(loops=("j",), sizes={"n": 6}, at={"i": 2})).points) == 3


def test_time_follows_the_nest_and_stands_still_across_work_items():
    def times(kernel):
        return [p.time for p in cloud(kernel, Choice(sizes={"T": 3, "n": 2})).points]

    assert times(stencil()) == [0, 1, 2, 3]
    assert times(xb.interchange(stencil(), "t", "i")) == [0, 2, 1, 3]
    assert times(xb.tag_inames(stencil(), "i:g.0")) == [0, 0, 1, 1]


def test_colours_by_hardware():
    assert cloud(tiled_matmul(), Choice(colour="work-group")).groups == ("i_outer", "j_outer")
    assert cloud(tiled_matmul(), Choice(colour="work item")).groups == ("i_inner", "j_inner")
    assert "in one work-group" in cloud(matmul(), Choice(colour="work-group")).notes[0]


def test_a_huge_domain_gets_a_window_and_an_outline():
    n = 10**9
    found = cloud(triangle(), Choice(sizes={"n": n}, start={"i": 1000}))
    assert len(found.points) == limits.PLOTTED_POINTS and min(places(found)) == (1000, 0)
    assert set(found.outlines[0]) == {(0, 0), (n - 1, 0), (n - 1, n - 1)}
    assert "window of 64 × 64" in found.notes[0]
    small = {t["name"]: t for t in domain_plot(found)["data"] if t.get("xaxis") == "x2"}
    assert small["window"]["y"] == [1031.5] and n - 1 in small["the whole"]["x"]
    assert "<polygon" in cloud_svg(found)


def test_a_witness_is_red_and_so_is_its_arrow():
    k = xb.interchange(stencil(), "t", "i")
    figure = xb.views.domain(k, finding=xb.prove(k).findings[0])
    traces = {trace.name: trace for trace in figure.data}
    assert set(zip(traces["witness"].y, traces["witness"].x, strict=True)) == {(2, 0), (1, 1)}
    arrow = traces["violated dependences"]
    assert (arrow.y[:2], arrow.x[:2]) == ((1, 2), (1, 0))
    assert arrow.line.color == traces["witness"].marker.color == "#e53935"


def test_arrows_join_statements_that_have_the_same_loops():
    k = xb.make_kernel("{[i]: 0<=i<3}", "t[i+1] = a[i]\no[i] = t[i]", dtypes={"a,t": "int32"})
    arrows = cloud(k, Choice(k.statements[1].id)).arrows
    assert {(arrow.source, arrow.sink) for arrow in arrows} == {((0,), (1,)), ((1,), (2,))}


def test_a_plot_says_when_arrows_are_left_out():
    found = cloud(stencil(), Choice(sizes={"T": 60, "n": 60}))
    assert 0 < len(found.arrows) <= limits.PLOTTED_ARROWS and "Only some" in found.notes[0]


def test_the_loops_that_are_tiled_are_drawn_first():
    found = cloud(xb.tile(matmul(), "j,k", 4), Choice(sizes={"m": np.int64(5)}))
    assert found.choice.loops == ("original j", "original k") and len(found.points) == 5 * 10


def test_a_realized_reduction_is_still_drawn_on_its_original_loops():
    k = xb.realize_reduction(xb.tile(matmul(), "i,j", 4))
    assert cloud(k, Choice()).choice.loops == ("original i", "original j")


def test_names_may_be_spelt_as_they_were_typed():
    k = xb.make_kernel("{[ϕ,ϵ]: 0<=ϕ,ϵ<ℓ}", "o[ϕ,ϵ] = 1")
    assert len(xb.views.domain(k, "ϕ", {"ℓ": 3}, at={"ϵ": 1}).data[0].x) == 3


def test_three_loops_and_playing():
    figure = xb.views.domain(matmul(), "i,j,k", {"n": 2, "m": 3, "l": 4})
    assert figure.data[0].type == "scatter3d" and len(figure.data[0].z) == 24
    shown = [sum(size > 2 for size in frame.data[0].marker.size) for frame in figure.frames]
    assert shown == list(range(1, 25))


def test_default_sizes_meet_the_assumptions():
    k = xb.assume(triangle(), "n mod 5 = 0")
    assert cloud(k, Choice()).choice.sizes == {"n": 10}
    with pytest.raises(xb.ArgumentError, match="assumptions"):
        xb.views.domain(k, sizes={"n": 7})


def test_odd_domains():
    assert cloud(triangle(), Choice(sizes={"n": 0})).notes == (
        "No iteration runs at these values.",
    )
    scalar = xb.make_kernel("{[i]: 0<=i<2}", "o[0] = 1\np[i] = 2", dtypes={"o,p": "int32"})
    for statement, count in zip(scalar.statements, (1, 2), strict=True):
        assert len(xb.views.domain(scalar, statement=statement.id).data[0].x) == count
        assert domain_svg(scalar, statement.id).count("<circle") == count


def test_the_figure_needs_no_browser():
    root = ET.fromstring(domain_svg(stencil(), sizes={"T": 4, "n": 3}))
    kinds = [element.tag.rpartition("}")[2] for element in root]
    assert (kinds.count("circle"), kinds.count("path")) == (9, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loops": "i,jj"}, "Did you mean 'j'"),
        ({"statement": "x"}, "no statement"),
        ({"statement": ["x"]}, "no statement"),
        ({"sizes": 4}, "dict"),
        ({"at": {3: 3}}, "no loop"),
        ({"finding": "x"}, "findings"),
        ({"color": "red"}, "no colouring"),
        ({"sizes": {"n": 1.5}}, "whole number"),
        ({"sizes": {"nn": 4}}, "Did you mean 'n'"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(xb.ArgumentError, match=message):
        xb.views.domain(matmul(), **options)


def test_a_notebook_keeps_a_still_picture_beside_the_figure(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda bundle, raw: shown.append(bundle))
    xb.views.domain(matmul(), "i,j,k", {"n": 2, "m": 3, "l": 4})._ipython_display_()
    assert shown[0]["application/vnd.plotly.v1+json"]["data"][0]["type"] == "scatter3d"
    assert shown[0]["image/svg+xml"].count("<circle") == 6


@pytest.mark.parametrize("declared", ["<> ", ""])
def test_an_illegal_fusion_shows_writer_reader_and_arrow(declared):
    domains = ["{[i]: 0<=i<=n}", "{[j]: 0<=j<n}"]
    k = xb.fuse_loops(xb.make_kernel(domains, f"{declared}t[i] = a[i]\nb[j] = t[j+1]"), "i", "j")
    choice = of_finding(k, xb.prove(k).findings[0])
    found = marked.cloud(k, replace(choice, sizes={"n": 3}))
    assert found.rows == ("insn", "insn_0") and len(found.points) == 4 + 3
    assert found.marks == (((1, 0), "(j=0) reads"), ((0, 1), "(i=1) writes"))
    red = {(arrow.source, arrow.sink) for arrow in found.arrows if arrow.violated}
    assert red == {((0, j + 1), (1, j)) for j in range(3)}
    assert found.notes == ("The marks are those of the counterexample at n=1.",)
    assert 'stroke="#e53935"' in cloud_svg(found)


def test_three_axes_have_a_grid_and_arrows_with_heads():
    figure = xb.views.domain(xb.gallery.get("lu").kernel, "k,i,j")
    lines, heads = figure.data[1:3]
    assert heads.type == "cone" and len(heads.u) == len(lines.x) // 3 > 0
    assert [figure.layout.scene[f"{n}axis"].title.text for n in "xyz"] == ["k", "i", "j"]
