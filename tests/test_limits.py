"""Input past a limit is refused, under a cap on memory and CPU time; input below it works."""

import subprocess
import sys
from pathlib import Path

import pytest

import xfbench as xb
from xfbench import limits

ROOT = Path(xb.__file__).parent.parent
CAPPED = """
import resource
resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
import xfbench as xb
def line(text): return xb.make_kernel("{[i]: 0<=i<n}", text)
"""
LINE = "{[i]: 0<=i<n}"


def numbered(pattern, count, between=""):
    return between.join(pattern.format(n=n, next=n + 1) for n in range(count))


def where(condition):
    return f"{{[i]: 0<=i<n and {condition}}}", "o[i] = 1"


DEEP = numbered("i{n}", 60, ",")
#: The domain and the instructions of kernels that cannot be made.
TEXTS = {
    "text": (LINE, "#" * (limits.TEXT_CHARACTERS + 1)),
    "name": (LINE, "o[i] = " + "a" * 5_000),
    "accents": (LINE, "o" + "\u0301\u0316" * 100_000),
    "brackets": (LINE, "o[i] = " + "(" * 5_000 + "1" + ")" * 5_000),
    "signs": (LINE, "o[i] = " + "-" * 5_000 + "1"),
    "terms": (LINE, "o[i] = 1" + "+1" * 5_000),
    "comparisons": (LINE, "o[i] = 1" + "<1" * 5_000),
    "doubling comparisons": (LINE, "o[i] = " + "(0<" * 40 + "i" + "<3)" * 40),
    "arguments": (LINE, f"o[i] = max({numbered('{n}', 5_000, ',')})"),
    "factors": (LINE, "o[i] = a[i" + "*9999999999999999999" * 150 + "]"),
    "axes": (LINE, f"o[{'i,' * 5_000}] = 1"),
    "statements": (LINE, "o[i] = 1\n" * (limits.STATEMENTS + 1)),
    "blocks": (LINE, "if i > 0\n" * 5_000),
    "branches": (LINE, "if i > 0\n" + "elif i > 0\n" * 5_000),
    "doubling rules": (LINE, numbered("f{n} := f{next} + f{next}\n", 60) + "o[i] = f0"),
    "doubling arguments": (LINE, "f(x) := x*x\no[i] = " + "f(" * 60 + "i" + ")" * 60),
    "chain of rules": (LINE, numbered("f{n} := f{next}\n", 1_500) + "o[i] = f0"),
    "doubling shape": (LINE, "<> t[" + "(" * 50 + "n" + "**2)" * 50 + "]\no[i] = t[i]"),
    "choices in an index": (LINE, f"o[{numbered('(1 if i<m{n} else 0)', 30, '+')}] = 1"),
    "clamps in an index": (LINE, f"o[{'max(min(' * 20}i{numbered(',a{n})+1,b{n})', 20)}] = 1"),
    "loops": (f"{{[{DEEP}]}}", f"o[{DEEP}] = 1"),
    "domains": (["{:}" * 10_000] * 100, "o = 1"),
    "conditions": where(numbered("i < {n}", 1_000, " and ")),
    "negations": where("not " * 5_000 + "i < 0"),
    "cases": where(numbered("(i<a{n} or i>b{n})", 40, " and ")),
    "cases of a branch": (LINE, f"if {numbered('i != m{n}', 40, ' and ')}: o[i] = a[i]"),
    "absolute values": where("i < " + "abs(" * 30 + "n" + "-3)" * 30),
    "divisions": where("i < " + "floor((" * 40 + "n" + "*7+1)/3)" * 40),
    "exists": where(f"exists {numbered('e{n}', 30, ',')}: i = {numbered('10{n}e{n}', 30, '+')}"),
}
CALLS = {
    "einsum": 'xb.make_einsum(",".join("i" * 100_000))',
    "assumptions": 'xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 1", assumptions=["n > 0"] * 10**5)',
    "splits": 'k, loop = line("o[i] = 1"), "i"\n'
    'for d in range(100): k, loop = xb.split_iname(k, loop, 2, outer_iname=f"o{d}"), f"o{d}"',
    "unrolling": 'xb.generate_opencl(xb.split_iname(line("o[i]=1"), "i", 10**9, inner_tag="unr"))',
    "slabs": 'v = ",".join("abcdefghijkl")\n'
    'k = xb.make_kernel(f"{{[{v}]: 0<={v}<n}}", f"o[{v}] = 1")\n'
    'for loop in "abcdefghijkl": k = xb.split_iname(k, loop, 4, slabs=(1, 1))',
    "skews": 'k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "o[i,j] = 1")\n'
    'for d in range(300): k = xb.skew(k, *("ij" if d % 2 else "ji"), 2**60)',
    "steps": 'k = line("o[i] = 1")\nfor _ in range(10**6): k = xb.tag_inames(k, "i:for")',
}
PAST = {name: f"xb.make_kernel(*{texts!a})" for name, texts in TEXTS.items()} | CALLS


def test_many_conditions_on_the_same_loops_are_within_the_limits():
    chain = numbered("elif i == {n} and j == {next}\no[i,j] = {n}\n", 16)
    k = xb.make_kernel(
        f"{{[i,j]: 0<=i,j<n and {numbered('i != 2{n}', 12, ' and ')}}}",
        f"if i > 50\no[i,j] = 1\n{chain}end",
    )
    assert xb.prove(xb.interchange(k, "i", "j")).status == "proved"


def test_input_past_a_limit_is_refused_by_name():
    script = CAPPED + (
        f"for name, code in {PAST!r}.items():\n"
        "    try: exec(code)\n"
        "    except xb.LimitError as error: print(name, error, sep=': ')\n"
    )
    done = subprocess.run([sys.executable], input=script, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    refusals = dict(line.split(": ", 1) for line in done.stdout.splitlines())
    assert list(refusals) == list(PAST)
    assert all("the limit is" in message for message in refusals.values())


@pytest.mark.device
@pytest.mark.parametrize(
    "value",
    [
        "+".join(f"a[i+{d}]" for d in range(limits.EXPRESSION_DEPTH - 10)),
        "abs(" * (limits.EXPRESSION_DEPTH - 10) + "a[i]" + ")" * (limits.EXPRESSION_DEPTH - 10),
    ],
    ids=["long", "deep"],
)
def test_an_expression_just_below_the_limit_goes_all_the_way(value, tmp_path):
    k = xb.make_kernel("{[i]: 0<=i<n}", f"o[i] = {value}", dtypes={"a": "int32"})
    k = xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")
    assert xb.prove(k).status == "proved"
    assert xb.check(k, sizes={"n": 5}).ok
    xb.save(k, tmp_path / "k.xf.json")
    assert xb.generate_opencl(xb.load(tmp_path / "k.xf.json")) == xb.generate_opencl(k)
    assert "a[" in k._repr_html_() or "abs" in k._repr_html_()


def test_real_sizes_are_within_the_limits():
    terms = numbered("a[i+{n}]", 125, " + ")
    assert str(xb.make_kernel(LINE, f"o[i] = {terms}").arrays["a"].shape[0]) == "n + 124"
    table = numbered("{next} if i == {n} else ", 12)
    assert str(xb.make_kernel("{[i]: 0<=i<20}", f"o[i] = a[{table}0]").arrays["a"].shape[0]) == "13"
    chain = numbered("<> t{next} = t{n} + a[i]\n", limits.STATEMENTS)
    assert len(xb.make_kernel(LINE, chain).statements) == limits.STATEMENTS


@pytest.mark.parametrize(("bits", "end"), [(4, "16"), (4, "n"), (20, "2**20")])
def test_a_bit_reversal_is_within_the_limits(bits, end):
    index = " + ".join(f"{2 ** (bits - 1 - n)}*(i // {2**n} % 2)" for n in range(bits))
    k = xb.make_kernel(f"{{[i]: 0<=i<{end}}}", f"o[i] = a[{index}]")
    assert str(k.arrays["a"].shape[0]) == str(2**bits)


def test_the_manual_states_each_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    stated = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert [name for name, value in stated.items() if f"`{name}` | {value:,} |" not in page] == []
