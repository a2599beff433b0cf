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
from xfbench import limits
def line(text): return xb.make_kernel("{[i]: 0<=i<n}", text)
"""
PAST = {
    "text": 'line("o[i] = 1 #" + "x" * limits.TEXT_CHARACTERS)',
    "name": 'line("o" * 1000 + "[i] = 1")',
    "parentheses": 'line("o[i] = " + "(" * 50_000 + "1" + ")" * 50_000)',
    "operators": 'line("o[i] = " + "-" * 50_000 + "1")',
    "long sum": 'line("o[i] = " + "+".join(["a[i]"] * 60_000))',
    "statements": 'line("o[i] += 1\\n" * 30_000)',
    "blocks": 'line("if i > 0\\n" * 5_000 + "o[i] = 1\\n" + "end\\n" * 5_000)',
    "loops": 'v = ",".join(f"i{d}" for d in range(500))\n'
    'xb.make_kernel(f"{{[{v}]: 0<={v}<2}}", f"o[{v}] = 1")',
    "doubling rules": 'rules = [f"f{d + 1}(x) := f{d}(x) + f{d}(x+1)" for d in range(60)]\n'
    'xb.generate_opencl(line("\\n".join(["f0(x) := a[x]", *rules, "o[i] = f60(i)"])))',
    "splits": 'k, loop = line("o[i] = 1"), "i"\n'
    'for d in range(100): k, loop = xb.split_iname(k, loop, 2, outer_iname=f"o{d}"), f"o{d}"',
    "unrolling": 'xb.generate_opencl(xb.split_iname(line("o[i]=1"), "i", 10**9, inner_tag="unr"))',
    "steps": 'k = line("o[i] = 1")\nfor _ in range(10**6): k = xb.tag_inames(k, "i:for")',
}


def test_input_past_a_limit_is_refused_by_name():
    script = CAPPED + (
        f"for name, code in {PAST!r}.items():\n"
        "    try: exec(code)\n"
        "    except xb.LimitError as error: print(name, error, sep=': ')\n"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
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


def test_the_manual_states_each_limit():
    page = (ROOT / "docs" / "limits.md").read_text()
    stated = {name: value for name, value in vars(limits).items() if name.isupper()}
    assert [name for name, value in stated.items() if f"`{name}` | {value:,} |" not in page] == []
