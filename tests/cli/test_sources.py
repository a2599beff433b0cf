import json
import runpy
from pathlib import Path

import numpy as np
import pytest

import xfbench as xb
from xfbench.cli import main
from xfbench.frontend import kernel_from_cell
from xfbench.runtime import interpret

SOURCES = {
    "ref.py": "def matvec(a, x, y):\n    y[:] = a @ x\n",
    "mine.c": """#include "real.h"
void matvec(int n, int m, const real *a, const real *x, real *y) {
    for (int i = 0; i < n; i++) {
        y[i] = 0;
        for (int j = FIRST; j < m; j++)
            y[i] += a[i*m + j] * x[j];
    }
}
""",
    "mine.cl": """__kernel void matvec(int n, int m, __global const float *a,
                     __global const float *x, __global float *y) {
    int i = get_global_id(0);
    if (i >= n) return;
    float s = 0;
    for (int j = 0; j < m; j++) s += a[i*m + j] * x[j];
    y[i] = s;
}
""",
}
C = ["mine.c", "-I", "headers", "-DFIRST=0"]
OPENCL = ["mine.cl", "--global-size", "(n + 7)//8*8", "--local-size", "8"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("headers").mkdir()
    for name, text in {**SOURCES, "headers/real.h": "typedef float real;"}.items():
        Path(name).write_text(text)


@pytest.mark.parametrize("words", [C, OPENCL])
def test_a_source_is_proved_against_a_python_function(words, capsys):
    assert main(["check", *words, "--against", "ref.py", "--no-run"]) == 0, capsys.readouterr()


def test_a_finding_has_the_file_line_and_column(capsys):
    assert main(["check", *C, "-DFIRST=-1", "--shapes", "a=n,m", "--no-run", "--json"]) == 1
    findings = json.loads(capsys.readouterr().out)["files"][0]["proof"]["findings"]
    columns = {"a": 21, "x": 34}
    for finding in findings:
        place = finding["place"]
        assert (place["file"], place["line"]) == ("mine.c", 6)
        assert place["column"] == columns[finding["array"]]


def test_a_source_that_cannot_be_read_is_broken(capsys):
    assert main(["check", "mine.c", "--no-run"]) == 2
    assert "In line 1 of the file mine.c" in capsys.readouterr().out


def test_an_exported_script_needs_no_source_file():
    assert main(["export", *C, "made.py"]) == 0
    Path("headers/real.h").unlink()
    Path("mine.c").unlink()
    assert runpy.run_path("made.py")["k"].arrays["y"].dtype == "float32"


def test_an_exported_notebook_makes_the_kernel_from_text():
    assert main(["export", *C, "made.ipynb"]) == 0
    Path("headers/real.h").unlink()
    cells = [
        "".join(cell["source"]) for cell in json.loads(Path("made.ipynb").read_text())["cells"]
    ]
    names = {"xb": xb}
    exec(next(cell for cell in cells if "xb.from_c(" in cell), names)
    assert "matvec" in [value.name for value in names.values() if isinstance(value, xb.Kernel)]


def test_an_export_does_not_replace_its_source():
    assert main(["export", *OPENCL, "mine.cl"]) == 2
    assert Path("mine.cl").read_text() == SOURCES["mine.cl"]


@pytest.mark.device
def test_a_source_is_timed(capsys):
    assert main(["bench", *C, "--sizes", "n=8,m=8", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["sizes"] == {"n": 8, "m": 8}


@pytest.mark.parametrize(
    ("line", "cell"),
    [
        ("--shapes a=n,m x=m y=n", SOURCES["ref.py"]),
        ("--include headers --defines FIRST=0", SOURCES["mine.c"]),
        ("--global-size n --local-size 1", SOURCES["mine.cl"]),
        ("", "for (i = 0; i < n; i++) for (j = 0; j < m; j++) y[i] += a[i][j]*x[j];"),
        ("", "for i in range(n):\n  for j in range(m):\n    y[i] += a[i,j]*abs(x[j]) {id=s}"),
    ],
)
def test_a_cell_may_be_in_any_language(line, cell):
    _, kernel = kernel_from_cell(line, cell)
    data = {"a": np.float32([[1, 2], [3, 4]]), "x": np.float32([1, 2]), "y": np.float32([0, 0])}
    assert interpret(kernel, data)["y"].tolist() == [5, 11]


def test_an_option_of_another_language_is_refused():
    with pytest.raises(xb.ParseError, match="--local-size does not apply"):
        kernel_from_cell("--local-size 8", SOURCES["ref.py"])
