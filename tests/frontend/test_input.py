"""Text as people type it, bad text, and text past the limits."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from xfbench import limits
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


@pytest.mark.device
@pytest.mark.parametrize(
    "names",
    [
        "mod floor local half",
        "exists min float4 kernel",
        "α ν λ φ",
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
        (LINE, "for i in range(n):\n  o[i] = 1", "bounds go in the domain", "in range"),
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


DEEP = ",".join(f"i{n}" for n in range(60))
PAST_THE_LIMITS = {
    "text": (LINE, "#" * (limits.TEXT_CHARACTERS + 1)),
    "brackets": (LINE, "o[i] = " + "(" * 50_000 + "1" + ")" * 50_000),
    "signs": (LINE, "o[i] = " + "-" * 50_000 + "1"),
    "terms": (LINE, "o[i] = 1" + "+1" * 50_000),
    "comparisons": (LINE, "o[i] = 1" + "<1" * 50_000),
    "arguments": (LINE, "o[i] = max(" + ",".join(map(str, range(5_000))) + ")"),
    "name": (LINE, "o[i] = " + "a" * 5_000),
    "statements": (LINE, "o[i] = 1\n" * (limits.STATEMENTS + 1)),
    "blocks": (LINE, "if i > 0\n" * 5_000),
    "branches": (LINE, "if i > 0\n" + "elif i > 0\n" * 5_000),
    "rules": (LINE, "".join(f"f{n} := f{n + 1} + f{n + 1}\n" for n in range(60)) + "o[i] = f0"),
    "chain of rules": (LINE, "".join(f"f{n} := f{n + 1}\n" for n in range(1_500)) + "o[i] = f0"),
    "loops": (f"{{[{DEEP}]}}", f"o[{DEEP}] = 1"),
    "conditions": ("{[i]: " + " and ".join(f"i < {n}" for n in range(5_000)) + "}", "o[i] = 1"),
    "negations": ("{[i]: " + "not " * 5_000 + "i < 0}", "o[i] = 1"),
    "cases": (
        "{[i]: 0<=i<9 and " + " and ".join(f"(i<a{n} or i>b{n})" for n in range(40)) + "}",
        "o[i] = 1",
    ),
}


@pytest.mark.parametrize("case", PAST_THE_LIMITS)
def test_limits(case):
    with pytest.raises(xb.LimitError):
        xb.make_kernel(*PAST_THE_LIMITS[case])


def test_real_sizes_are_within_the_limits():
    terms = " + ".join(f"a[i+{n}]" for n in range(125))
    assert str(xb.make_kernel(LINE, f"o[i] = {terms}").arrays["a"].shape[0]) == "n + 124"
    chain = [f"<> t{n + 1} = t{n} + a[i]" for n in range(limits.STATEMENTS)]
    assert len(xb.make_kernel(LINE, chain).statements) == limits.STATEMENTS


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
