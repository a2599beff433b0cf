"""Text as people type it, and bad text."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from xfbench.frontend import kernel_from_cell, register_magic

DOMAIN = "{[i,k]: 0<=i<n and 0<=k<=i}"
TEXT = """for i
  <> s = sum(k, a[i,k]*x[k]) {id=dot}
  if s != 0 and i >= 1
    y[i] = s**2 - 1
  end
end"""
LINE = "{[i]: 0<=i<n}"


@pytest.mark.parametrize(
    "changes",
    [
        {"\n": "\r\n"},
        {"\n": "\r"},
        {"\n": ";\n"},
        {"\n": "; "},
        {"\n": "\n\n \t\n"},
        {"\n": "  # 注释 {x} ; \\ ' <script>\n"},
        {"\n": "; // комментарий\n"},
        {"\n": " /* a\nb */\n"},
        {"for": "\ufefffor", "{[": "\ufeff{["},
        {"for i": "```python\nfor i", "\nend": "\nend\n```\n", "{[": "`{[", "<=i}": "<=i}`"},
        {"for i": "for i // rows (", "dot}": "dot} // it's", "end": "end // 完。", "i}": "i} // x"},
        {"{id=dot}": "{ # named\n id=dot}"},
        {"sum": "\u202asum\u202c", "]*": "]✕\ufe0f"},
        {"sum": "∑", "]:": "] ∣", "!=": "=\u0338"},
        {" ": "\t"},
        {" ": "\xa0"},
        {"sum": "s\u200bum"},
        {"<=": "≤", ">=": "≥", "!=": "≠", "-": "−", "]*": "]×", "**2": "²"},
        {" and ": " && "},
        {" and ": " ∧ "},
        {",": "，", "(": "（", ")": "）"},
        {"]*": "] \\\n *"},
        {"k, ": "k,\n"},
        {" - ": " -\n "},
        {" - ": "\n - "},
        {" {id": "\n {id"},
        {"{[": "[n] -> { S["},
        {"for i": "for i:", ">= 1": ">= 1:", "\n  end\nend": ""},
        {"for i": "for i: // rows", ">= 1": ">= 1:", "\n  end\nend": "", "    ": "\t"},
    ],
    ids=lambda changes: ascii(next(iter(changes.values()))),
)
def test_pasted_text_gives_the_same_kernel(changes):
    def pasted(text):
        for old, new in changes.items():
            text = text.replace(old, new)
        return text

    found = xb.make_kernel(pasted(DOMAIN), pasted(TEXT))
    assert found.fingerprint == xb.make_kernel(DOMAIN, TEXT).fingerprint


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("o[i] −= 1; o[i] ×= 2; o[i] ÷= 3", "o[i] -= 1; o[i] *= 2; o[i] /= 3"),
        (
            "o[i] = √(a[i]⁻²) + ⌊a[i]⌋ + a[i]²⁺¹",
            "o[i] = sqrt(a[i]**-2) + floor(a[i]) + a[i]**(2+1)",
        ),
        ("o[i] = np.pi*math.e - ∞", "o[i] = M_PI*M_E - inf"),
        ("o[i] = 10**-3 + pow(2, -i) + 2**i", "o[i] = 10**-3.0 + 2.0**-i + 2**i"),
        ("o[i] = (1 +\n end // 2)", "o[i] = 1 + end // 2"),
        ("o[i] = 𝑎[𝑖] + x₁ + ϕ {inames=𝑖}", "o[i] = a[i] + x1 + φ"),
        ("if i > 0:\n  o[i] = 1\n/* all */ p[i] = 2", "if i > 0; o[i] = 1; end; p[i] = 2"),
    ],
)
def test_other_spellings_of_statements(typed, plain):
    assert xb.make_kernel(LINE, typed).fingerprint == xb.make_kernel(LINE, plain).fingerprint


@pytest.mark.parametrize(
    ("condition", "length"),
    [
        *((f"i < {number}", "2000") for number in ("2e3", "2_000", "0x7D0", "2×10³")),
        ("i < ⌈7/2⌉", "4"),
        ("i < 8 and exists e1: i = 2e1", "7"),
    ],
)
def test_numbers_in_a_domain(condition, length):
    kernel = xb.make_kernel(f"{{[i]: 0 <= i and {condition}}}", "o[i] = 1")
    assert (kernel.sizes, str(kernel.arrays["o"].shape[0])) == ((), length)


@pytest.mark.device
def test_a_negative_power_of_whole_numbers_is_a_fraction():
    kernel = xb.make_kernel(LINE, "o[i] = 5*10**-1 + 2**-i + a[i]**-1\np[i] = x[i]**-2")
    result = xb.run(kernel, {"a": [1, -4], "x": np.array([-2, 4], "float32")})
    np.testing.assert_allclose(result["o"], [2.5, 0.75])
    np.testing.assert_allclose(result["p"], np.array([0.25, 0.0625], "float32"), 1e-6, strict=True)


@pytest.mark.device
@pytest.mark.parametrize(
    "names",
    [
        "mod floor local half",
        "exists min float4 kernel",
        "α ν λ φ",
        "सूची ค่า 入力 מָקוֹר",
        "in lambda end int",
        "e inf sum max",
    ],
)
def test_reserved_and_greek_names(names):
    loop, size, source, target = names.split()
    text = f"{target}[{loop}] = 2*{source}[{size} - 1 - {loop}]"
    kernel = xb.make_kernel(f"{{[{loop}]: 0 <= {loop} < {size}}}", text)
    assert xb.run(kernel, {source: np.arange(3)})[target].tolist() == [4, 2, 0]


@pytest.mark.parametrize(
    ("domain", "text", "cause", "pointed_at"),
    [
        (LINE, "o[i] = 1\np[i] = 2 +* 3", "expected a value.*line 2", "* 3"),
        (LINE, "o[i] = (a[i] + 1\np[i] = 2", "not closed", "(a[i] + 1"),
        (LINE, "o[i] = a[i] b[i]", "expected an operator", "b[i]"),
        (LINE, "o[i] = a[i] $ 2", "Syntax error", "$ 2"),
        (LINE, "o[i] == 1", "expected '='", "== 1"),
        (LINE, "o[i] = sqr(a[i])", "Did you mean 'sqrt'", "sqr("),
        (LINE, "o[i] = sin(1, 2)", "takes 1 argument", "sin("),
        (LINE, "o = sum(ii, a[i])", "Did you mean 'i'", "ii,"),
        (LINE, "for ii\no[i] = 1\nend", "Did you mean 'i'", "ii"),
        (LINE, "for i\n  o[i] = 1", "no `end`", "for"),
        (LINE, "for i in range(n):\n  o[i] = 1", "in two domains", "i in"),
        (LINE, "for (i = 0; i < n; i++)\n  o[i] = 1;", "bounds go in the domain", "(i = 0"),
        (LINE, "if (i > 0) {\n  o[i] = 1;\n}", "closes with `end`", "{"),
        (LINE, "float t = a[i];", "<float32> t", "t = a"),
        (LINE, "o[i] = (float)a[i]", r"float32\(x\)", "a[i]"),
        (LINE, "o[i] = a[i] // copy the input", "`//` divides", "the input"),
        (LINE, "o = sum(a[i] for i in range(n))", "A reduction is written", "for i"),
        (LINE, "o[:] = 1", "no slices", ":]"),
        (LINE, "for i:\n    if i > 0:\n\to[i] = 1", "width of a tab", "o[i]"),
        ("0<=i<n", "o[i] = 1", "A domain is written", "0<="),
        ("{[i]: 0<=i<1,500}", "o[i] = 1", "without commas", "1,500"),
        ("{[i]: 0<=i<n and i = 1 mod 3}", "o[i] = 1", "i % 3 = 1", "i = 1"),
        (LINE, "o[i] = 1\nend", "closes nothing", "end"),
        (LINE, "else\no[i] = 1\nend", "follows no `if`", "else"),
        (LINE, "o[i] = 1 {idd=a}", "Did you mean 'id'", "idd"),
        (LINE, "o[i] = 1 {id=first, dep=frist}", "Did you mean 'first'", "frist"),
        (LINE, "o[i] = 1 {id=a, dep=b}\np[i] = 1 {id=b, dep=a}", "a after b after a", "dep=a"),
        (LINE, "o[i] = 1 {id=x}\np[i] = 1 {id=x}", "Two statements", "x}"),
        (LINE, "o[i] = a[i] + a[i,0]", "1 axis, but 2", "a[i,0]"),
        (LINE, "o[i] = a[i] + a", "with an index and without", "a"),
        (LINE, "i = 1", "is a loop", "i = 1"),
        (LINE, "o[i] = a[i/2]", "whole numbers.*//", "a[i/2]"),
        (LINE, "o[i] = 1.5^2", r"A power is written", "^2"),
        (LINE, "o[i] = a[i % 0]", "divides by zero", "% 0"),
        (LINE, "<quad> t = 1", "not a supported type", "quad"),
        (LINE, "<> t[ix[i]] = 1", "depends on data", "t[ix"),
        (LINE, "f(x) := g(x)\ng(x) := f(x)\no[i] = f(i)", "uses itself", "f(x) :="),
        (LINE, "f(x) := x\no[i] = f(i, 1)", "takes 1 argument", "f(i, 1)"),
        (LINE, "o[i], p[i] = a[i]", "two results", "= a[i]"),
        (LINE, "<> t = a[i]\na[i] = 0\n... gbarrier\no[i] = t", "cannot run in the same loop", "t"),
        ("{[i]: 0<=i}", "o[i] = 1", "'i' is unbounded", "i}"),
        ("{[i,k]: 0<=i<n and k<i}", "o[i] = sum(k, 1)", "'k' is unbounded", "k<i"),
        ("{[i,j]: 0<=i,j<n and i*j<n}", "o[i,j] = 1", "`i.j` is not affine", "i*j"),
        ("{[i]: 0<=i<2.5}", "o[i] = 1", "whole numbers", "2.5"),
        ("{[i]: 0<=i<n", "o[i] = 1", "expected '}'", ""),
        ("{[i,i]: 0<=i<n}", "o[i] = 1", "named twice", "i]"),
        ([LINE, LINE], "o[i] = 1", "two domains.*domain 2", "i<n"),
    ],
)
def test_errors_name_the_cause_and_point_at_it(domain, text, cause, pointed_at):
    with pytest.raises(xb.ParseError, match=f"(?s){cause}") as error:
        xb.make_kernel(domain, text)
    *_, line, caret = str(error.value).split("\n")
    assert line[caret.index("^") :].startswith(pointed_at)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dtypes": {"inputt": "float32"}}, "Did you mean 'input'"),
        ({"dtypes": {"input": "float128"}}, "not a supported type"),
        ({"dtypes": {"n": "float32"}}, "is a size"),
        ({"dtypes": "float32"}, "takes a dictionary"),
        ({"shapes": {"input": "n, n"}}, "2 axes, but 1"),
        ({"shapes": {"input": "n/2"}}, "whole numbers"),
        ({"shapes": {"input": "i"}}, "depend on the loop"),
        ({"assumptions": "nn > 0"}, "Did you mean 'n'"),
        ({"assumptions": "i > 0"}, "not about the loop"),
        ({"assumptions": "n > 4 and n < 2"}, "No sizes"),
        ({"name": "x(){} //"}, "not a valid name"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(xb.ParseError, match=cause):
        xb.make_kernel(LINE, "o[i] = input[i]", **options)


@pytest.mark.parametrize(
    ("spec", "names", "cause"),
    [
        ("ij,jk->iq", "a,b", "'q' is in no operand"),
        ("ij->ii", "a", "named twice"),
        ("...i->i", "a", "Write out the axes"),
        ("ij,jk->ik", "a", "2 operands"),
    ],
)
def test_bad_einsum(spec, names, cause):
    with pytest.raises(xb.ParseError, match=cause):
        xb.make_einsum(spec, names)


def test_kernels_do_not_depend_on_the_hash_seed():
    script = (
        "import xfbench as xb; from tests.frontend.test_fuzz import SEEDS\n"
        "print([xb.make_kernel(*seed).fingerprint for seed in SEEDS])"
    )
    runs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            env={"PYTHONHASHSEED": seed, "PYTHONPATH": ":".join(sys.path)},
        )
        for seed in "123"
    }
    assert len(runs) == 1


def test_cell_magic():
    from IPython.core.interactiveshell import InteractiveShell

    shell = InteractiveShell()
    register_magic(shell)
    line = "solve --dtypes a,x=float32 --shapes a=n,n --assumptions n >= 1 --name lower"
    shown = shell.run_cell_magic("kernel", line, f"# a comment {{\n[n] -> {DOMAIN}\n\n{TEXT}\n")
    options = {"dtypes": {"a,x": "float32"}, "shapes": {"a": "n,n"}, "assumptions": "n>=1"}
    expected = replace(xb.make_kernel(DOMAIN, TEXT, **options), name="lower")
    assert shown is shell.user_ns["solve"]
    assert shown.fingerprint == expected.fingerprint


def test_cell_with_several_domains_or_bad_options():
    name, kernel = kernel_from_cell("", "{[i]: 0<=i<n}\n{[j]: 0<=j<i}\no[i] = sum(j, 1) {id=s}")
    assert (name, kernel.loops) == ("k", ("i", "j"))
    with pytest.raises(xb.ParseError, match="Did you mean '--dtypes'"):
        kernel_from_cell("k --dtyps a=int32", f"{LINE}\no[i] = a[i]")
    with pytest.raises(xb.ParseError, match="starts with a domain"):
        kernel_from_cell("k", "o[i] = a[i]")
