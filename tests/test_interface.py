"""Type checkers and editors see the public interface, and importing it stays light."""

import ast
import dataclasses
import importlib
import inspect
import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import jedi
import pytest

import xfbench as xb
import xfbench.loopy as lp
from tests.released.observe import MODULES
from xfbench.ir.steps import REGISTRY

ROOT = Path(xb.__file__).parent.parent
PUBLIC = {
    f"{module}.{name}": getattr(importlib.import_module(module), name)
    for module in MODULES
    for name in importlib.import_module(module).__all__
}
IMPORTS = f"import {', '.join(MODULES)}\n"
ACCEPTED = """
import xfbench as xb, xfbench.loopy as lp
k = xb.split_iname(xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 1"), "i", 4, outer_tag="g.0")
verdict: xb.Verdict = xb.prove(k, timeout=5)
findings: list[xb.Finding] = list(verdict.findings)
timing: xb.Timing = xb.benchmark(k, {"n": 5}, device=xb.devices()[0])
unit: lp.TranslationUnit = lp.set_temporary_address_space(k, "t", lp.AddressSpace.LOCAL)
xb.testing.assert_equivalent(xb.gallery.get("gemm").scheduled)
"""
REJECTED = [
    "xb.split_inmae",
    "xb.views.nets",
    "xb.gallery.gte",
    "xb.testing.assert_equal",
    "lp.split_inmae",
    "lp.match.Idd",
    'xb.split_iname(k, "i", "4")',
    'xb.split_iname(k, "i", 4, outer="g.0")',
    'lp.split_iname(k, "i", "4")',
    "xb.extract_multiplicative_terms_in_sum_reduction_as_subst(k)",
    "xb.prove(k).statsu",
    "xb.check(3)",
    "xb.views.nest(k, 3)",
    "xb.Workbench(3)",
]


def python(*arguments, folder=ROOT):
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def keywords(function):
    """The parameters that can be given by name."""
    parameters = inspect.signature(function).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]


def test_mypy_knows_every_name_and_rejects_mistakes(tmp_path):
    shown = "".join(f"reveal_type({name})\n" for name in PUBLIC)
    right = IMPORTS + shown + ACCEPTED
    (tmp_path / "use.py").write_text(right + "\n".join(REJECTED))
    # On the path, the package counts as installed: only py.typed makes mypy read it.
    report = python("-m", "mypy", "--strict", "use.py", folder=tmp_path).stdout
    first = right.count("\n") + 1
    faulty = {int(line) for line in re.findall(r"^use\.py:(\d+): error", report, re.M)}
    assert faulty == set(range(first, first + len(REJECTED))), report
    types = dict(zip(PUBLIC, re.findall(r'Revealed type is "(.*)"', report), strict=True))
    for name, value in PUBLIC.items():
        assert types[name] != "Any", name
        if inspect.isfunction(value):
            assert all(f"{p}: " in types[name] for p in keywords(value)), name


def script(text):
    return jedi.Script(IMPORTS + text, project=jedi.Project(ROOT))


@pytest.mark.parametrize("module", MODULES)
def test_jedi_completes_every_name(module):
    offered = {completion.name for completion in script(f"{module}.").complete()}
    assert set(importlib.import_module(module).__all__) <= offered


def test_jedi_shows_the_parameters_of_every_function():
    functions = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value)}
    names = list(functions)
    for number, (name, function) in enumerate(functions.items()):
        # In one script jedi follows a function, such as a decorator, only so many times.
        if (line := number % 40) == 0:
            calls = script("".join(f"{each}()\n" for each in names[number : number + 40]))
        shown = calls.get_signatures(line + 2, len(name) + 1)
        assert shown, name
        for signature in shown:
            assert set(keywords(function)) <= {p.name for p in signature.params}, name


def test_jedi_knows_what_functions_return():
    for call, member in [("prove", "findings"), ("tile", "history"), ("loopy.tile", "all_inames")]:
        assert member in {c.name for c in script(f"xfbench.{call}(k).").complete()}


def test_every_step_is_public():
    for name, entry in REGISTRY.items():
        if entry.function.__module__.startswith("xfbench."):
            assert name in xb.__all__
            if name.startswith("from_"):
                # The public function reads files first, and takes all that step 0 records.
                recorded = inspect.signature(entry.function).parameters.keys()
                assert recorded <= inspect.signature(getattr(xb, name)).parameters.keys()
            else:
                assert name in lp.__all__ and getattr(xb, name) is entry.function


def test_type_checkers_and_python_take_a_name_from_the_same_place():
    imports = ast.walk(ast.parse(Path(xb.__file__).read_text("utf-8")))
    for node in (node for node in imports if isinstance(node, ast.ImportFrom)):
        for name in {alias.name for alias in node.names} & {*xb.__all__}:
            assert getattr(xb, name) is getattr(importlib.import_module(node.module), name)


def classes_in(hint):
    if isinstance(hint, type) and hint.__module__.startswith("xfbench."):
        yield hint
    for part in typing.get_args(hint):
        yield from classes_in(part)


def test_every_type_that_a_function_returns_can_be_imported():
    functions = [f for n, f in PUBLIC.items() if inspect.isfunction(f) and ".loopy." not in n]
    hints = [typing.get_type_hints(function).get("return") for function in functions]
    # A verdict is taken apart more than any other result, so its parts count too.
    for result in (xb.Verdict, xb.Finding):
        fields = typing.get_type_hints(result, localns={"Fix": xb.Fix})
        hints += [fields[field.name] for field in dataclasses.fields(result)]
    returned = {found for hint in hints for found in classes_in(hint)}
    assert returned - {value for value in PUBLIC.values() if isinstance(value, type)} == set()


@pytest.mark.device
def test_bfloat16_is_loaded_when_a_kernel_has_it():
    program = """
import sys, xfbench as xb
text = "{[i]: 0<=i<n}", "o[i] = 2*a[i]"
assert xb.check(xb.make_kernel(*text, dtypes={"a": "float16"}), sizes={"n": 3}).ok
assert "ml_dtypes" not in sys.modules
assert xb.check(xb.make_kernel(*text, dtypes={"a": "bfloat16"}), sizes={"n": 3}).ok
"""
    done = python("-c", program)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "kernel",
    [
        'make_kernel("{[i]: 0<=i<n}", "o[i] += o[i]*bfloat16(s)", dtypes={"o,s": "float64"})',
        'from_c("void f(int n, __bf16 s, double *o) { for (int i=0; i<n; i++) o[i] *= s + 1; }")',
        'from_c("void f(int n, __bf16 s, double *o) { for (int i=0; i<n; i++) o[i] = (float)s; }")',
        'from_c("void f(int n, float s, double *o) { for (int i=0; i<n; i++) o[i] = (__bf16)s; }")',
    ],
)
def test_bfloat16_may_first_be_met_in_a_conversion_or_a_scalar(kernel):
    program = f"""
import numpy as np, xfbench as xb
from xfbench.runtime import interpret
assert interpret(xb.{kernel}, dict(s=2.0, o=np.ones(1)))["o"][0] in (2, 3)
"""
    done = python("-c", program)
    assert done.returncode == 0, done.stderr


def test_importing_loads_only_the_steps_and_results_still_display():
    program = """
import sys, xfbench as xb
heavy = "pyopencl plotly IPython ipywidgets ml_dtypes xfbench.verify xfbench.runtime xfbench.views"
assert not {*heavy.split()} & {*sys.modules}
assert "<table" in xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 1").history._repr_html_()
"""
    done = python("-c", program)
    assert done.returncode == 0, done.stderr
