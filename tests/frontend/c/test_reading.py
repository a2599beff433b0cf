"""What is chosen from a source, what is refused, and where errors point."""

import numpy as np
import pytest

import xfbench as xb
from xfbench.runtime import interpret
from xfbench.verify.placing import with_places
from xfbench.verify.proving import prove_in_process

PROGRAM = """#include <stdio.h>
#include <sizes.h>
#include "lib/types.h"
static void show(FILE *out, Unknown what) { while (1) fprintf(out, "}"); }
int main(int argc, char **argv) {
\tint i, n = argc;
\treal scale = HALF(1.), total = 0, spare;
\treal *a = malloc(n * sizeof(real)), b[N];
\tfor (i = 0; i < n; i++) a[i] = i;
#pragma scop
\tfor (i = 0; i < n; i++) {
\t\tspare = scale * \\
\t\t\ta[i]; // half
\t\ttotal += b[i] = spare;
\t}
#pragma endscop
\tprintf("%f %f", total, b[0]);
}
"""
HEADERS = {
    "include/sizes.h": "#ifndef N\n#define N 3\n#endif\n",
    "lib/types.h": '#pragma once\n#include "more.h"\n#include "types.h"\ntypedef float real;',
    "lib/more.h": "#define HALF(x) (x##f / 2)\n",
}


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_a_region_of_a_file_with_headers_loads_without_them(tmp_path, mark, end):
    for name, text in {"main.c": PROGRAM, **HEADERS}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes((mark + text.replace("\n", end)).encode())
    made = xb.from_c(tmp_path / "main.c", include=[tmp_path / "include"], defines={"N": 2})
    xb.save(made, tmp_path / "made.xf.json")
    assert str(tmp_path) not in (tmp_path / "made.xf.json").read_text()
    for name in ("main.c", *HEADERS):
        (tmp_path / name).unlink()
    found = interpret(xb.load(tmp_path / "made.xf.json"), {"a": [2, 6], "total": 1})
    assert {name: value.tolist() for name, value in found.items()} == {"b": [1, 3], "total": 5}


def test_a_recipe_reads_no_file(tmp_path):
    (tmp_path / "n.h").write_text("#define N 2")
    text = f'#include "{tmp_path}/n.h"\nfor (i = 0; i < N; i++) a[i] = 0;'
    with pytest.raises(xb.ParseError, match="is not found"):
        xb.ir.steps.apply_step(None, "from_c", {"source": text})


def test_a_region_knows_what_came_before_it_or_asks_for_it():
    text = "void f(double a[4]) {{ {}\n#pragma scop\na[0] = {};\n#pragma endscop\n}}"
    changed = xb.from_c(text.format("double x = a[1]; a[1] = 9;", "x"))
    assert list(changed.scalars) == ["x"]
    assert str(xb.from_c(text.format("double *p = a + 1;", "p[1]")).statements[0]) == "a[0] = a[2]"
    with pytest.raises(xb.ParseError, match="may point into"):
        xb.from_c(text.format("double *p; p = a + 1;", "p[1]"))


def test_a_pasted_nest_needs_no_declarations():
    kernel = xb.from_c(
        """double total = 0;
        for (i = 0; i < n; i++)
            for (j = start[i]; j < start[i + 1]; j++) {
                y[i] += value[j] * x[column[j]];
                total += value[j];
            }""",
        dtypes={"y": "float32"},
    )
    data = {"start": [0, 2, 3], "column": [0, 1, 1], "value": [1, 2, 3], "x": [10, 100]}
    found = interpret(kernel, {**data, "y": [0, 0]})
    assert (found["y"].tolist(), found["y"].dtype, found["total"]) == ([210, 300], np.float32, 6)


def test_a_bound_is_read_only_where_its_branch_runs():
    text = "for (i = 0; i < 4; i++) if (i < n) for (j = 0; j < count[i]; j++) y[i] += 1;"
    kernel = xb.from_c(text, shapes={"count,y": "n"})
    assert interpret(kernel, {"count": [2, 1], "y": [0, 0]})["y"].tolist() == [2, 1]


def test_a_declared_array_is_taken_not_to_be_empty_and_no_more():
    text = "void f(int n, float a[n]) {{ a[0] = a[{}]; }}"
    verdicts = [prove_in_process(xb.from_c(text.format(at))).status for at in ("n - 1", "n", "1")]
    assert verdicts == ["proved", "refuted", "refuted"]


def test_a_returned_value_is_an_output():
    text = "int f(int n, int *a) { int s = 0; for (int i = 0; i < n; i++) s += a[i]/2; return s; }"
    assert interpret(xb.from_c(text), {"a": [-3, 9]})["result"] == 3


def test_a_constant_row_length_is_given_as_a_shape():
    text = "for (i = 1; i < 3; i++) for (j = 1; j < 4; j++) b[i*4 + j] = a[(i - 1)*4 + j - 1];"
    kernel = xb.from_c(text, shapes={"a,b": "3, 4"})
    assert str(kernel.statements[0]) == "b[i, j] = a[i - 1, j - 1]"


def test_a_finding_points_at_the_access():
    kernel = xb.from_c(
        "void f(int n, double a[n][n], double b[n]) {\n"
        "  for (int i = n - 1; i >= 0; i--)\n"
        "    b[i] += a[i][i] + a[i][i + 1] + a[0][i];\n}",
        file="f.c",
    )
    kernel = xb.split_iname(kernel, "i", 2)
    verdict = with_places(prove_in_process(kernel), kernel)
    assert str(verdict.findings[0].place) == "f.c:3:23"
    assert "f.c:3:23: b[i] +=" in str(verdict)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("@while (n > 0) a[--n] = 0;", "`while`"),
        ("for (int i = 0; i < n; i++) { if (a[i]) @break; a[i] = 1; }", "`break`"),
        ("for (int i = 0; i < n; i++) { if (a[i]) @return; a[i] = 1; }", "`return`"),
        ("@switch (n) { case 1: a[0] = 1; }", "`switch`"),
        ("a[0] = @rand();", "'rand'"),
        ("a[0] = 1; @f(n, a, b);", "'f'"),
        ("for (int i = 0; i < n; i++) { a[i] = 0; @i++; }", "counter"),
        ("for (int i = 0; @i < n; i++) if (a[i]) n--;", "own bound"),
        ("for (int i = 0; @i < a[0]; i++) b[i] = 0;", "no bound"),
        ("for (int i = 0; @i * i < n; i++) b[i] = 0;", "no bound"),
        ("for (int i = 0; @i < n; i--) b[i] = 0;", "no bound"),
        ("for (int i = 0; @i != 7; i += 2) b[i] = 0;", "pass this end"),
        ("for (unsigned i = 5; @i >= 0; i--) b[i] = 0;", "wrap round"),
        ("for (unsigned char i = 0; @i < 256; i++) b[i] = 0;", "wrap round"),
        ("@for (float x = 0; x < 1; x += .1) a[0] += x;", "floating-point"),
        ("for (int i = 0; i < n; i++) { float *t = @a; a = b; b = t; *a = 1; }", "pointer 'a'"),
        ("@int *p = a;", "another type of pointer"),
        ("@long double x = 1; a[0] = x;", "long double"),
        ("static @int calls; a[0] = calls++;", "`static`"),
        ("a[0] = @b[0] % 2;", "floating-point"),
        ("a[0] = 1 + @;", "not valid C"),
        ("a[0] = @c;", "no variable"),
    ],
)
def test_a_refusal_names_the_construct_and_its_place(body, words):
    with pytest.raises(xb.ParseError, match=words) as caught:
        xb.from_c(f"void f(int n, float *a, float *b) {{\n{body.replace('@', '')}\n}}")
    *_, where, _, caret = str(caught.value).splitlines()
    assert ("line 2" in where, caret.index("^") - 4) == (True, body.index("@"))


@pytest.mark.parametrize(
    "text",
    [
        "#define A0 x x\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40)) + "A40;",
        "#define F(x) x x x x\na[0] = " + "F(" * 30 + "1" + ")" * 30 + ";",
        "a[0] = " + "(" * 5000 + "1" + ")" * 5000 + ";",
        "a[0] = " + "-b[0] + " * 5000 + "1;",
        '#include "self.h"\n',
        ";" * 600_000,
    ],
    ids=["macros", "arguments", "brackets", "sum", "includes", "length"],
)
def test_a_source_past_a_limit_is_refused(text):
    with pytest.raises(xb.LimitError):
        xb.from_c(text, headers={"self.h": '#include "self.h"\n'})


def test_a_test_whose_reads_are_assumed_to_fit_is_not_computed_twice():
    source = """void f(int n, float a[100], float o[n]) {
      for (int i = 0; i < n; i++) if (a[i] > 0 && o[0] < a[i] && i > 0) o[i] = 1; }"""
    assert len(xb.from_c(source).statements) == 1


def test_a_read_of_a_flat_array_before_its_test_is_out_of_bounds():
    source = """void f(int n, int m, const float *a, float *o) {
      for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) if (%s) o[i*m + j] = 1; }"""
    tests = ["i + 1 < n", "a[(i + 1)*m + j] > 0"]
    kernels = (
        xb.from_c(source % " && ".join(order), shapes={"a,o": "n, m"})
        for order in (tests, tests[::-1])
    )
    assert [xb.prove(kernel).status for kernel in kernels] == ["proved", "refuted"]
