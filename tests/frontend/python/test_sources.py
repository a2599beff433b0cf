"""Where the text comes from, what is refused, and the function as the reference."""

import functools
import linecache
import subprocess
import sys

import numpy as np
import pytest

import xfbench as xb
from tests.frontend.python.programs import PROGRAMS
from xfbench.runtime import interpret
from xfbench.sharing import recipe, script

TEXT = "import numpy as np\nSCALE = 2\n\ndef f(a):\n\tfor i in range(len(a)):\n\t\ta[i] *= SCALE\n"


@pytest.mark.parametrize(
    ("body", "words", "at"),
    [
        ("while a[0] > 0: a[0] -= 1", "`while`", "while"),
        ("for i in range(3): break", "`break`", "break"),
        ("for i in range(3): return i", "`return` inside a loop", "return"),
        ("é = np.fft.fft(a)", "numpy.fft.fft", "np.fft"),
        ("a[0] = missing(1)", "'missing' is not defined", "missing"),
        ("return f(a, b)", "Recursion", "f(a, b)"),
        ("return a[a > 0]", "depends on data", "return"),
        ("return a.sum(where=b > 0)", "'where'", "a.sum"),
        ("return a[1:] + a", "shapes do not agree", "a[1:]"),
        ("return a[len(a) / 2]", "must be whole", "a[len"),
        ("for i in range(0, 9, len(a)): a[i] = 0", "constant", "range"),
        ("for i in range(3): a, b = b, a", "second name", "a, b = b"),
        ("x = [0, 1]; x[0] = 1", "list cannot be changed", "x[0]"),
        ("a[0] = a[1] + a.fill(0)", "changes an array", "a.fill"),
        ("if a > 0: a[0] = 1", "neither true nor false", "a > 0"),
        ("a[0] = = 1", "not Python", "= 1"),
    ],
)
def test_a_refusal_names_the_construct_and_shows_its_place(body, words, at):
    with pytest.raises(xb.ParseError) as caught:
        xb.from_python(f"def f(a, b):\n    {body}\n", shapes={"a,b": "n"}, filename="mine.py")
    message, place, line, caret = str(caught.value).split("\n")
    assert words in message and place == "  In line 2 of the file mine.py:"
    assert line[caret.index("^") :].startswith(at)


@pytest.mark.parametrize(
    "module",
    [
        "W = 1\nW = 2",
        "W = np.ones(3)\nW[0] = 2",
        "W = np.ones(3)\nnp.random.shuffle(W)",
        "W = np.ones(3)\ndef change():\n    W[0] = 2",
        "W = 1\ndef change():\n    global W\n    W = 2",
        "from other import W",
    ],
)
def test_a_name_that_the_module_may_change_is_no_constant(module):
    with pytest.raises(xb.ParseError):
        xb.from_python(f"{module}\ndef f(a):\n    a[:] = W\n", function="f")


def test_files_read_the_same_with_a_bom_and_any_line_ends(tmp_path):
    path = tmp_path / "mine.py"
    path.write_bytes(b"\xef\xbb\xbf" + TEXT.replace("\n", "\r\n").encode())
    sources = path, str(path), path.read_bytes().decode(), TEXT.expandtabs(4)
    assert {str(xb.from_python(source)) for source in sources} == {str(xb.from_python(TEXT))}
    assert xb.from_python(path).history[0].arguments["source"] == TEXT


def test_text_is_never_run_and_numbas_decorator_is_passed_over():
    text = "import numba\nraise SystemExit\n@numba.njit(parallel=True)\ndef f(a):\n"
    text += "    for i in numba.prange(a.shape[0]):\n        a[i] = i\n"
    assert interpret(xb.from_python(text), {"a": np.zeros(3)})["a"].tolist() == [0, 1, 2]
    with pytest.raises(xb.ParseError, match="decorator"):
        xb.from_python(text.replace("njit", "vectorize"))


def test_a_decorator_takes_constants_and_helpers_from_a_closure():
    scale = np.float32(3)

    @xb.from_python
    def shifted(x):
        return x + 1

    @xb.from_python(dtypes="float32")
    def scaled(a):
        a[:] = shifted(a) * scale

    assert scaled.name == "scaled"
    assert interpret(scaled, {"a": [1, 2]})["a"].tolist() == [6, 9]


def test_a_wrapped_function_is_not_taken_for_the_one_inside():
    def inner(a):
        a[0] = 1

    @functools.wraps(inner)
    def wrapper(a):
        inner(a)
        a[1] = 2

    assert interpret(xb.from_python(wrapper), {"a": [0.0, 0.0]})["a"].tolist() == [1, 2]


def test_an_error_points_into_the_file_of_an_indented_helper():
    def helper(x):
        return sorted(x)

    def outer(a):
        a[:] = helper(a)

    line = helper.__code__.co_firstlineno + 1
    with pytest.raises(xb.ParseError, match=f"line {line} of the file test_sources.py"):
        xb.from_python(outer)
    place = xb.from_python(PROGRAMS["gemm"][0], *PROGRAMS["gemm"][1]).statements[0].place
    assert place.source.line_number(place.start) == PROGRAMS["gemm"][0].__code__.co_firstlineno + 2


def test_a_function_of_a_notebook_cell(monkeypatch):
    name, names = "<ipython-input-1>", {}
    monkeypatch.setitem(linecache.cache, name, (len(TEXT), None, TEXT.splitlines(True), name))
    exec(compile(TEXT, name, "exec"), names)
    assert str(xb.from_python(names["f"])) == str(xb.from_python(TEXT))


def test_a_recipe_and_a_script_hold_the_constants_and_helpers():
    program, args = PROGRAMS["blur"]
    k = xb.split_iname(xb.from_python(program, *args), "i", 4)
    loading = "import sys; from xfbench.sharing import recipe\n"
    loading += "print(recipe.loads(sys.stdin.read()).kernel)"
    elsewhere = subprocess.run(
        [sys.executable, "-c", loading], input=recipe.dumps(k), capture_output=True, text=True
    )
    assert elsewhere.stdout == f"{k}\n"
    names = {}
    exec(script.script(k.history), names)
    assert names["k"].history == k.history


@pytest.mark.parametrize(
    "text",
    [
        "def f(a):\n    a[0] = " + "(" * 500 + "1" + ")" * 500,
        "def f(a):\n    a[0] = " + "a[1] + " * 5000 + "1",
        "def f(a):\n    a[0] = " + "-" * 150 + "a[1]",
        "def f(a):\n" + "    a[0] += 1\n" * 2100,
        "def f(a):\n    a[0] = 1\n" + "#" * 600_000,
        "def g0(x): return x\n"
        + "".join(f"def g{n + 1}(x): return g{n}(g{n}(x)) + x\n" for n in range(25)),
    ],
    ids=["brackets", "terms", "signs", "statements", "length", "calls"],
)
def test_the_limits_apply(text):
    with pytest.raises(xb.LimitError):
        xb.from_python(text)


@pytest.mark.device
def test_check_calls_the_function_itself(monkeypatch):
    shift = 1

    @xb.from_python
    def moved(x):
        return x + shift

    def wave(a, scale):
        return np.sin(moved(a[1:])) * scale, a.sum() + shift

    k = xb.from_python(wave, np.zeros(3, "f"), 2.0)
    shift = 2
    k = xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")
    result = xb.check(k)
    assert result.ok and result.reference == "user"
    monkeypatch.setattr(np, "sin", np.cos)
    assert not xb.check(k, {"a_len": 5}, bisect=False).ok
    assert xb.check(xb.from_python(TEXT), {"a_len": 5}).reference == "interpreter"
