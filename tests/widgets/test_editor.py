"""The editor of step 0, and the start page."""

import base64

import pytest

import xfbench as xb
from tests.views.kernels import stencil
from xfbench.ir.steps import apply_step
from xfbench.widgets import sources

PYTHON = """def scale(a, b):
    for i in range(len(a)):
        t = a[i] + 1
        b[i] = (t
                * 2)
"""
TOTAL = "def f(a, o):\n s = 0.0\n for d in range(len(a)):\n  s += a[d]\n o[0] = s"
C = "void scale(int n, float a[n]) {\n  for (int i = 0; i < n; i++)\n    a[i] = a[i] * 2;\n}\n"
OPENCL = "__kernel void scale(__global float *a) {\n  a[get_global_id(0)] *= 2;\n}\n"
INDENTED = """
    <> t = a[i]

    b[i] = t + a[i]
"""


def type_in(user, text):
    user.send(action="source_text", text=text, view=1)
    assert user.wb.wait(120)


@pytest.mark.parametrize(
    ("make", "lines"),
    [
        (
            lambda: xb.make_kernel(
                ["{[i]: 0<=i<n}", "{[j]: 0<=j<2}"],
                INDENTED,
                dtypes={"a,b": "float32"},
                shapes={"a": ["n + 1"], "b": [None]},
                assumptions=["n > 1", "n < 9"],
            ),
            [[3, 3], [5, 5]],
        ),
        (lambda: xb.make_kernel("for i in range(n):\n  a[i] = 1"), [[2, 2]]),
        (lambda: xb.from_python(PYTHON, [1.0], [2.0]), [[3, 3], [4, 5]]),
        (lambda: xb.from_python(TOTAL), [[2, 2], [4, 4], [5, 5]]),
        (lambda: xb.from_c(C, defines={"N": 3, "X": None}, file="a.c"), [[3, 3]]),
        (lambda: xb.from_opencl(OPENCL, ["32"], [8]), [[2, 2]]),
        (lambda: xb.make_einsum("ij,j->i", sizes={"i": 3}, dtypes="float32"), []),
    ],
)
def test_each_language_goes_into_the_editor_and_back_with_its_lines(make, lines):
    kernel = make()
    draft = sources.draft_of(kernel.step)
    assert list(sources.statement_lines(kernel, draft.text).values()) == lines
    for same in (draft, sources.Draft(draft.text, "", draft.options)):
        again = apply_step(None, *same.call())
        assert (again.statements, again.arrays) == (kernel.statements, kernel.arrays)
        assert again.assumptions == kernel.assumptions


@pytest.mark.parametrize(
    ("text", "line", "underlined"),
    [
        ("{[i,j]: 1<=i,j<n}\n\n o[i,j] = u[i-1,j] + u[i+1] + u[i,j+1]", 3, "u[i+1]"),
        ("{[i]: 0≤i<n}  b[i] = sine(a[i])", 1, "sine"),
        ("{[i]: 0<=i<n}\n{[j]: 0<=j<$}\nb[i] = 1", 2, "$"),
        ("{[i]: 0<=i<n}\nb[i] = a[i] +", 2, "+"),
        ("  def f(a):\n      é = 1; a[0] = nothing", 2, "nothing"),
        (C.replace("* 2", "* m"), 3, "m"),
        ("ij,jk->iq", 1, "q"),
    ],
)
def test_a_mistake_is_underlined_where_it_stands(text, line, underlined):
    with pytest.raises(xb.ParseError) as caught:
        apply_step(None, *sources.Draft(text).call())
    found = sources.mistake(text, caught.value)
    assert found["line"] == line and "^" not in found["message"]
    assert text.splitlines()[line - 1][found["start"] : found["stop"]] == underlined


def test_the_nest_follows_the_text_and_the_history_waits_for_it(use):
    user = use(before := xb.split_iname(stencil(), "i", 4))
    assert user.wb._editor == {}
    user.press("Edit step 0")
    domain = user.wb._editor["text"].partition("\n")[0]
    type_in(user, text := f"{domain}\nu[t,i] = 7")
    assert "= 7" in user.text("nest") and "i_inner" in user.text("nest")
    assert len(user.wb.session.nodes) == 2

    type_in(user, f"{text} +")
    assert "Line 2" in user.text("source") and "as last read" in user.text("nest")
    user.press("Check")
    assert "has a mistake" in user.error() and user.wb.kernel is before

    type_in(user, text)
    user.change("dtypes", "u = int32, v = int8")
    assert "Write dtypes like this" in user.text("source")
    user.change("dtypes", "u = int8")
    user.press("loop i_inner")
    assert "i_inner" in user.text("inspector") and user.steps() == ['split_iname("i", 4)']
    assert str(user.wb.kernel.arrays["u"].dtype) == "int8" and user.wb._editor["text"] == text

    user.press("Undo")
    assert user.wb.kernel is before and "= 7" not in user.wb._editor["text"]
    type_in(user, renamed := "{[p]: 0<=p<n}\nv[p] = 1")
    assert "In dtypes, below: There is no array" in user.text("source")
    user.change("dtypes", "")
    user.press("Undo")
    assert "no longer applies" in user.text("source") and user.wb._editor["text"] == renamed
    user.press("Revert")
    assert user.wb._editor["text"].startswith(domain)


def test_the_start_page_takes_code_a_file_or_an_entry_of_the_gallery(use, tmp_path, monkeypatch):
    user = use(sizes={"n": 12})
    with pytest.raises(xb.ArgumentError, match="no kernel yet"):
        xb.save(user.wb, tmp_path / "none.xf.json")
    type_in(user, C)
    user.press("Start")
    assert user.wb.kernel.step.name == "from_c" and user.wb.sizes == {"n": 12}
    assert not user.wb.session.can_undo and "proved" in user.text("status")

    monkeypatch.chdir(tmp_path)
    xb.save(xb.split_iname(user.wb.kernel, "i", 2), "split.xf.json")
    (tmp_path / "two.h").write_text("#define TWO 2")
    (tmp_path / "scale.c").write_text('#include "two.h"\n' + C.replace("* 2", "* TWO"))
    for name, steps in (("scale.c", 0), ("split.xf.json", 1), ("gemm", 0)):
        user = use()
        user.press(name)
        assert "launch" in user.text("nest") and len(user.steps()) == steps, user.text()

    user = use()
    user.send(action="open_path", texts={"path": "missing.c"})
    assert "Cannot read missing.c" in user.error()
    user.send(action="upload", name="huge.c", size=10**9, content="")
    assert "limit" in user.error()
    content = PYTHON.replace("\n", "\r\n").encode("utf-16")
    user.send(action="upload", name="f.py", size=9, content=base64.b64encode(content).decode())
    assert "launch scale" in user.text("nest") and user.wb._editor["text"] == PYTHON
