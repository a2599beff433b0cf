import xml.etree.ElementTree as ET

import pytest
from bs4 import BeautifulSoup

import xfbench as xb
from tests.views.kernels import matmul, stencil, tiled_matmul, without_code
from xfbench.views import boxes
from xfbench.views.listing import listing_html
from xfbench.views.loop_nest import drawing_html
from xfbench.views.nest_figure import nest_svg


def page(view):
    return BeautifulSoup(str(getattr(view, "content", view)), "html.parser")


def clickable(kernel, drawing):
    html = drawing_html(kernel, drawing, clickable=True)
    return {button["data-subject"] for button in page(html).select("button")}


def test_the_nest_shows_what_is_emitted():
    text = repr(xb.views.nest(tiled_matmul()))
    assert "i_outer: (n + 3) // 4 work-groups  [g.1]" in text
    assert "a_fetch: float32[4, 4]  [local]" in text
    assert (
        text.count("barrier (local)") == xb.generate_opencl(tiled_matmul()).count("barrier(") == 2
    )


def test_each_box_points_at_its_lines():
    drawing = boxes.draw(tiled_matmul())
    lines = drawing.source.splitlines()
    words = {"barrier": "barrier(", "loop": "for (", "if": "if (", "axis": "_id(", "statement": "="}
    pointing = [box for box in boxes.walk(drawing.boxes) if box.kind in words]
    assert {box.kind for box in pointing} == set(words)
    for box in pointing:
        assert words[box.kind] in lines[box.lines[0] - 1]


def test_the_parts_of_a_reduction_belong_to_its_statement():
    found = [b for b in boxes.walk(boxes.draw(tiled_matmul()).boxes) if b.kind == "statement"]
    assert [box.source for box in found] == ["insn", "a_fetch_rule", "insn", "insn"]


def test_a_tree_shows_its_stages():
    k = xb.make_kernel("{[i]: 0<=i<8}", "o[0] = sum(i, a[i])", dtypes={"a": "int32"})
    assert repr(xb.views.nest(xb.tag_inames(k, "i:l.0"))).count("tree stage") == 3


@pytest.mark.parametrize("make", [matmul, tiled_matmul, without_code])
@pytest.mark.parametrize("draw", [boxes.draw, boxes.sketch])
def test_every_loop_statement_and_array_can_be_clicked(make, draw):
    k = make()
    wanted = {f"loop {name}" for name in k.loops} | {f"array {name}" for name in k.arrays}
    assert clickable(k, draw(k)) == wanted | {f"statement {s.id}" for s in k.statements}


def test_a_state_without_code_says_why():
    with pytest.raises(xb.CodegenError) as refusal:
        xb.generate_opencl(without_code())
    text = repr(xb.views.nest(without_code()))
    assert str(refusal.value) in text and "for 0 <= j < m  [unr]" in text


def test_parallel_loops_are_marked():
    rows = page(xb.views.nest(stencil())).select(".xf-loop > .xf-row")
    assert [bool(row.select(".xf-badge")) for row in rows] == [False, True]


def test_loops_that_are_nearly_parallel_say_what_is_in_the_way():
    text = "for i\n<> t = a[i]\no[i] = sum(j, t*b[j])\nend\nh[x[l]] = l"
    k = xb.make_kernel("{[i,j,l]: 0<=i,j,l<n}", text, shapes={"h": "n"}, dtypes={"x": "int32"})
    badges = page(xb.views.nest(k)).select(".xf-loop > .xf-row .xf-badge")
    assert [badge.text for badge in badges] == ["privatizable", "reduction", "data decides"]
    assert "its own t" in badges[0]["title"]


@pytest.mark.parametrize("sizes", [4, {"n": "x"}, {"nn": 1}])
def test_bad_sizes(sizes):
    for view in (xb.views.nest, xb.views.timing, lambda k, s: xb.views.compare(k, k, s)):
        with pytest.raises(xb.ArgumentError):
            view(matmul(), sizes)


def test_the_last_step_is_marked():
    assert boxes.changes(matmul()) == set()
    assert boxes.changes(xb.interchange(matmul(), "i", "j")) == {("loop", "i"), ("loop", "j")}
    assert boxes.changes(xb.tag_inames(matmul(), "j:g.0")) == {("loop", "j")}
    assert {("array", "a_fetch"), ("statement", "a_fetch_rule")} < boxes.changes(tiled_matmul())


def test_a_diff_keeps_the_numbers_of_the_new_text():
    shown = page(listing_html("a;\nfor (;;)\n  b;\n", "a;\nb;\nc;\n"))
    assert [(line.name, line.get("data-line")) for line in shown.select(".xf-line")] == [
        ("span", "1"),
        ("ins", "2"),
        ("span", "3"),
        ("del", None),
    ]


def test_the_listing_is_the_opencl():
    k = tiled_matmul()
    assert page(xb.views.opencl(k)).select_one("pre").text == xb.generate_opencl(k)
    assert any("a_fetch" in line.text for line in page(xb.views.opencl(k, diff=True)).select("ins"))


def test_a_comparison_lists_the_steps_that_differ():
    k = xb.split_iname(matmul(), "i", 4)
    shown = page(xb.views.compare(xb.split_iname(k, "j", 2), xb.reverse(k, "j")))
    left, right = (column.text for column in shown.select(".xf-columns > div")[:2])
    assert (left, right) == ('2 split_iname("j", 2)', '2 reverse("j")')


def test_the_figure_is_a_document_of_its_own():
    texts = [element.text for element in ET.fromstring(nest_svg(tiled_matmul())).iter()]
    assert "launch matmul" in texts


def test_a_large_nest_folds_guards_and_fetches_but_not_the_users_conditions():
    small = tiled_matmul()
    assert "xf-guard" not in xb.views.nest(small).content
    lines = "\n".join(f"o{n}[i] = a[i] + a[i+1]" for n in range(24))
    k = xb.make_kernel("{[i]: 0<=i<n}", f"{lines}\nif a[i] > 0\n p[i] = 1\nend")
    k = xb.split_iname(k, "i", 16, outer_tag="g.0", inner_tag="l.0")
    shown = BeautifulSoup(xb.views.nest(xb.add_prefetch(k, "a", "i_inner")).content, "html.parser")
    assert shown.select_one(".xf-fetch summary").text == "fetch a_fetch from a"
    assert "< n" in shown.select_one(".xf-guard > details:not([open])").text
    assert any("> 0" in row.text for row in shown.select(".xf-if > .xf-row"))
    assert "a_fetch[i_inner + 1]" in [term.text for term in shown.select(".xf-whole")]
