"""Exported C in the program that it came from, under the sanitizers."""

import subprocess

import pytest

import xfbench as xb
from tests.fuzz import sanitized

TYPES = """
#include <stddef.h>
#include <stdio.h>
#define N 9
typedef float real;
typedef real row[N + 1];
real weights[3] = {1, 2, 3};
int calls;
"""
FUNCTIONS = {
    "smooth": """
static double smooth(size_t n, short unused, const row *in, real out[][N + 1], long long *count) {
  real t[n][N];
  double total = 0;
  for (size_t i = 0; i < n; i++)
    for (int j = 0; j < N; j++) t[i][j] = weights[1]*in[i][j] + in[i][j + 1];
  for (size_t p = 0; p < n; p++)
    for (int q = 0; q < N; q++) out[p][q] = t[n - 1 - p][q];
  for (size_t r = 0; r < n; r++) total += out[r][2];
  *count += n; calls++;
  return total;
}""",
    "rows": """
void rows(int n, int m, real **y, const real x[n][m]) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) y[i][j] += 2*x[i][j];
}""",
}
MAIN = """
int main(void) {
  real a[5][N + 1], b[5][N + 1] = {{0}}, *pointers[5] = {b[4], b[2], b[0], b[1], b[3]};
  long long count = 7;
  for (int i = 0; i < 50; i++) a[i / 10][i % 10] = i * i % 17;
  printf("%g", smooth(5, 0, a, b, &count) + smooth(1, 0, a, b, &count));
  rows(5, N + 1, pointers, a);
  for (int i = 0; i < 50; i++) printf(" %g", b[i / 10][i % 10]);
  printf(" %lld %d", count, calls);
}
"""
REGION = """
double f(int n, double *x) {
  double best = x[0]*2;
  printf("before");
#pragma scop
  for (int i = 0; i < n; i++) best += x[i];
#pragma endscop
  return best;
}
"""


def output(folder, text, *files):
    (folder / "main.c").write_text(text)
    options = ["-std=c11", "-Wall", "-Werror", "-fopenmp", *sanitized.SANITIZE]
    subprocess.run([sanitized.CC, *options, "main.c", *files], cwd=folder, check=True)
    return subprocess.check_output([folder / "a.out"], text=True, env=sanitized.ENVIRONMENT)


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
def test_functions_drop_back_into_their_program(tmp_path, sanitizers):
    program = TYPES + "".join(FUNCTIONS.values()) + MAIN
    smooth, rows = (xb.from_c(program, function=name) for name in FUNCTIONS)
    smooth = xb.tag_inames(smooth, "i:g.0,j:l.0,p:g.0")
    rows = xb.split_iname(xb.tag_inames(rows, "i:g.0"), "j", 4, inner_tag="vec")
    written = xb.export(smooth, tmp_path / "smooth.c") + xb.export(rows, tmp_path / "rows.c")
    assert [path.name for path in written] == ["smooth.c", "smooth.h", "rows.c", "rows.h"]
    assert "malloc" in written[0].read_text() and "Verdict: proved" in written[0].read_text()
    # The old prototypes must agree with the new ones.
    heads = "".join(
        text.partition(" {")[0].replace("static", "") + ";" for text in FUNCTIONS.values()
    )
    changed = f'#include "smooth.h"\n#include "rows.h"\n{TYPES}{heads}{MAIN}'
    assert output(tmp_path, changed, "smooth.c", "rows.c") == output(tmp_path, program)


def test_a_region_takes_what_it_shares_with_its_function(tmp_path):
    header = xb.export(xb.from_c(REGION), tmp_path / "k.c")[1].read_text()
    assert "void f_region(int n, double *x, double *best);" in header


def test_a_changed_layout_gives_a_new_signature(tmp_path):
    k = xb.tag_array_axes(xb.from_c(TYPES + FUNCTIONS["rows"]), "x", "f,f")
    with pytest.warns(xb.Notice, match="cannot keep its signature.*'x'"):
        header = xb.export(k, tmp_path / "k.c")[1].read_text()
    assert "float const *x" in header and "[i0, i1] at" in header


def test_no_file_of_the_users_is_lost(tmp_path):
    (source := tmp_path / "mine.c").write_text(REGION)
    (tmp_path / "other.h").write_text("int x;")
    k = xb.from_c(source)
    for name in ("mine.c", "other.c"):
        with pytest.raises(xb.ArgumentError, match="would be lost"):
            xb.export(k, tmp_path / name)
    assert source.read_text() == REGION and not (tmp_path / "other.c").exists()
    assert xb.export(k, tmp_path / "k.c") == xb.export(k, tmp_path / "k.c")
