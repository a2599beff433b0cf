import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import xfbench as xb
from xfbench.transforms.query import select

KERNEL = xb.make_kernel(
    "{[i,j,k]: 0<=i,j,k<n}",
    """
    f(x) := a[x]
    t[i] = f(i)  {id=fill}
    s[j] = sum(k, t[k]*b[j,k])  {id=fold}
    t[0] += 1  {id=bump}
    """,
)


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        (None, "fill fold bump"),
        ("id:f*", "fill fold"),
        ("reads:a", "fill"),
        ("iname:k", "fold"),
        ("writes:t and not reads:t", "fill"),
        ("id:fill or id:fold and reads:b", "fill fold"),
        ("not (id:fill or writes:s)", "bump"),
    ],
)
def test_matches(query, ids):
    assert [statement.id for statement in select(KERNEL, query)] == ids.split()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("id:fil", "matches no statement.*Did you mean 'fill'"),
        ("id:fill id:fold", r"'and' or 'or'.*\n.*\n {12}\^"),
        ("(id:fill", "closing parenthesis"),
        ("wrote:t", "writes:NAME"),
        ("(" * 500, "limit"),
        (3, "is a string"),
    ],
)
def test_refusals(query, message):
    with pytest.raises(xb.Error, match=message):
        select(KERNEL, query)


WORDS = st.sampled_from(["(", ")", " and ", " or ", "not ", "id:", "reads:", "t", "*", "[", "\0"])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(WORDS | st.text(max_size=3), max_size=10).map("".join))
def test_any_text_selects_or_is_refused(query):
    try:
        chosen = select(KERNEL, query)
    except xb.Error:
        return
    assert chosen
