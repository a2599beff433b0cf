"""What the law of repair lets through, and what it says that it assumes."""

from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from tests.transforms.stages.test_online import planted, total
from tests.verify.support import proved
from xfbench.ir.expr import Access, Cast, Select, convert
from xfbench.ir.traverse import rewrite
from xfbench.ir.types import DType
from xfbench.runtime import interpret
from xfbench.verify import prove_in_process
from xfbench.verify.core.laws import Unlawful
from xfbench.verify.core.laws.repair import unrepaired

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")
CAUSAL = """import numpy as np
def attention(q, k, v):
    i, j = np.arange(q.shape[0])[:, None], np.arange(k.shape[0])[None, :]
    s = np.where(j <= i, q @ k.T, -np.inf)
    p = np.exp(s - s.max(axis=1, keepdims=True))
    return p / p.sum(axis=1, keepdims=True) @ v"""


def sums(k, row):
    return [interpret(each, {"x": np.float32(row)})["s"] for each in (k, k.states[0])]


def rounding(*names):
    def change(node):
        is_meant = isinstance(node, Access) and node.name in names
        return convert(Cast(DType.FLOAT16, node), node.dtype) if is_meant else node

    return change


def test_a_rounded_running_value_is_no_divisor():
    k = xb.fuse_reductions(total("x[j]/m", "max(j, abs(x[j]))"), "j", 1)
    (law,) = k.lemma.laws
    k = planted(k, law.statements[2], rounding("next_base"))
    assert np.isnan(sums(k, [0, 3, 4])[0])
    with pytest.raises(Unlawful, match="is not"):
        unrepaired(k.lemma.kernel, replace(law, term=rewrite(law.term, rounding("row_max"))))


@pytest.mark.parametrize(
    ("term", "top", "grows"),
    [
        ("exp(m - 3*x[j])", "max(j, x[j])", True),
        ("x[j]*m", "max(j, x[j])", True),
        ("exp(x[j] - m)", "min(j, x[j])", True),
        ("exp2((x[j] - m)/8)", "max(j, x[j])", False),
        ("exp(m - x[j])", "min(j, x[j])", False),
        ("(x[j]/m)**2", "max(j, abs(x[j]))", False),
    ],
)
def test_a_sum_that_may_be_scaled_up_is_assumed_not_to_underflow(term, top, grows):
    verdict = proved(xb.fuse_reductions(total(term, top), "j", 1))
    assert ("no term underflows" in str(verdict)) == grows


def test_a_factor_that_may_be_infinite_must_spare_an_empty_sum():
    k = xb.fuse_reductions(total("exp(m - x[j])"), "j", 1)
    k = planted(k, "running_sum_rescale", lambda x: x.then if isinstance(x, Select) else x)
    assert np.isnan(sums(k, [1, 2])).tolist() == [True, False]
    assert "rescaled while it has no terms" in str(prove_in_process(k))


def test_causal_attention_from_numpy():
    data = dict(zip("qkv", np.random.default_rng(0).random((3, 5, 4), "float32"), strict=True))
    k = xb.from_python(CAUSAL, *data.values())
    k = xb.fuse_reductions(k, next(s for s in k.assignments if "max" in str(s)).nest[-1], 2)
    proved(k)
    ours, theirs = (interpret(each, data)["out"] for each in (k, k.states[0]))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)
