import json

import numpy as np
import pytest

import xfbench as xb
from tests.sharing import kernels
from xfbench.ir.steps import REGISTRY


@pytest.fixture
def forget():
    """Forgets the user's steps, when called and at the end of the test."""

    def forget():
        for name in [name for name, entry in REGISTRY.items() if not entry.built_in]:
            del REGISTRY[name]

    yield forget
    forget()


@pytest.fixture
def spread(forget):
    @xb.transform
    def spread(k, loop, size=8):
        """Spread a loop over groups."""
        k = xb.split_iname(k, loop, size)
        return xb.tag_inames(k, {f"{loop}_outer": "g.0", f"{loop}_inner": "l.0"})

    return spread


def test_a_function_of_steps_is_one_step(spread):
    k = spread(kernels.matmul(), "i", size=4)
    assert [str(step) for step in k.history[1:]] == ['spread(loop="i", size=4)']
    assert [part.name for part in k.history[1].parts] == ["split_iname", "tag_inames"]
    assert xb.prove(k).status == "proved"
    assert "spread" in str(xb.explain(k, "i_inner"))
    verdict = xb.prove(spread(kernels.stencil(), "t"))
    assert (verdict.status, verdict.first_bad_step) == ("refuted", 1)


def test_its_files_open_where_it_does_not_exist(spread, forget, tmp_path):
    @xb.transform
    def both(k):
        return xb.split_iname(spread(k, "i"), "j", 2)

    k = xb.split_iname(both(kernels.matmul()), "k", 3)
    xb.save(k, tmp_path / "k.xf.json")
    forget()
    loaded = xb.load(tmp_path / "k.xf.json")
    assert loaded.history == k.history and loaded.fingerprint == k.fingerprint
    for suffix in ("py", "ipynb"):
        xb.export(loaded, tmp_path / f"k.{suffix}")
    names = {"__name__": "exported"}
    exec((tmp_path / "k.py").read_text(), names)
    assert xb.generate_opencl(names["k"]) == xb.generate_opencl(k)


def test_types_may_come_within_it_or_after_it(spread, forget):
    @xb.transform
    def typed(k):
        return xb.add_dtypes(spread(k, "i"), {"a": "int16"})

    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i]*b[i]")
    k = typed(k)
    forget()
    k = xb.add_dtypes(k, {"b": "int8"})
    assert k.types["o"] == "int16" and k.tags == {"i_outer": "g.0", "i_inner": "l.0"}
    assert xb.prove(k).status == "proved"


def test_it_cannot_replace_a_built_in(forget, spread, tmp_path):
    for name in ("split_iname", "tile_contraction", "prove"):
        function = lambda k: k  # noqa: E731
        function.__name__ = name
        with pytest.raises(xb.TransformError, match="another name"):
            xb.transform(function)
    xb.save(spread(kernels.matmul(), "i"), path := tmp_path / "k.xf.json")
    data = json.loads(path.read_text())
    data["steps"][1]["call"] = "interchange"
    path.write_text(json.dumps(data))
    with pytest.raises(xb.RecipeError, match="cannot stand for other steps"):
        xb.load(path)


@pytest.mark.parametrize("result", [None, np.zeros(1), kernels.stencil()])
def test_it_must_give_what_steps_made_of_its_kernel(forget, result):
    @xb.transform
    def wrong(k):
        return result

    with pytest.raises(xb.TransformError, match="must return a kernel"):
        wrong(kernels.matmul())
