import pytest

import xfbench as xb
from xfbench.ir.types import parse_dtype


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("a[i] = 2*a[i]", "float64"),
        ("a[i] = a[i+1]", "float64"),
        ("a[i] = a[i] or a[i+1]", "bool"),
    ],
)
def test_an_untyped_input_has_the_same_type_with_and_without_a_fetch(text, dtype):
    k = xb.make_kernel("{[i]: 0<=i<n}", text)
    fetched = xb.add_prefetch(xb.split_iname(k, "i", 4), "a", "i_inner")
    assert k.types["a"] == fetched.types["a"] == dtype


@pytest.mark.filterwarnings("error")
def test_a_deprecated_alias_is_refused_without_a_warning():
    with pytest.raises(xb.ParseError, match="not a supported type"):
        parse_dtype("a")
