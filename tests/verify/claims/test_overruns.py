"""A kernel may not need more of the indices in its data than the reference does."""

import pytest

import xfbench as xb

LINE = "{[i]: 0<=i<n}"


def staged(length, whole, dtype):
    options = {"dtypes": {"a": dtype}, "shapes": {"x": str(whole)}}
    domain = f"{{[i,q]: 0<=i<n and 0<=q<{length}}}"
    mine = xb.make_kernel(domain, "<> t[q] = x[q]\no[i] = t[a[i]]", **options)
    return xb.prove(mine, against=xb.make_kernel(LINE, "o[i] = x[a[i]]", **options))


@pytest.mark.parametrize(("length", "whole", "dtype"), [(255, 256, "uint8"), (1024, 4096, "int32")])
def test_a_table_that_is_staged_in_part_is_refuted(length, whole, dtype):
    (found,) = staged(length, whole, dtype).findings
    assert (found.kind, found.array) == ("out of bounds", "t")
    assert f"`a` holds only {whole - 1}" in found.message


def test_one_that_is_too_long_to_run_is_not_proved():
    assert staged(2**16, 2**17, "int32").status == "unknown"


def test_a_whole_table_is_proved():
    assert staged(256, 256, "int32").status == "proved"


@pytest.mark.parametrize(
    ("text", "array"),
    [
        ("<> t[d] = x[ix[i] + d]\no[i] = t[0]", "x"),
        ("<> t[d] = x[ix[i] - d]\no[i] = t[0]", "x"),
        ("<> seen[d] = 0\nseen[ix[i]] = 1\no[i] = x[ix[i]]", "seen"),
    ],
)
def test_an_unused_access_may_not_stray(text, array):
    mine = xb.make_kernel("{[i,d]: 0<=i<n and 0<=d<2}", text, shapes={"x": "m"})
    verdict = xb.prove(mine, against=xb.make_kernel(LINE, "o[i] = x[ix[i]]", shapes={"x": "m"}))
    assert [(found.kind, found.array) for found in verdict.findings] == [("out of bounds", array)]
    assert ("bounds", array, "failed") in {
        (o.kind, o.subject, o.status) for o in verdict.obligations
    }


@pytest.mark.parametrize(
    ("mine", "reference"),
    [
        ("<> v = x[ix[i] + 1]\no[i] = v - x[ix[i] - 1]", "o[i] = x[ix[i] + 1] - x[ix[i] - 1]"),
        ("<> v = x[ix[i]]\no[i] = v if c[i] > 5 else 0", "o[i] = x[ix[i]] if c[i] > 5 else 0"),
    ],
)
def test_the_same_gathers_are_proved(mine, reference):
    mine, reference = (xb.make_kernel(LINE, text, shapes={"x": "m"}) for text in (mine, reference))
    assert xb.prove(mine, against=reference).status == "proved"


@pytest.mark.parametrize(
    ("unused", "status"), [("b[i] > 0", "proved"), ("b[i] > 5", "proved"), ("b[i] <= 0", "refuted")]
)
def test_an_index_that_a_test_keeps_in_range_needs_no_other_test(unused, status):
    options = {"dtypes": {"a,b": "int32"}, "shapes": {"a": "n"}}
    text = "o[i] = a[i + 1] if b[i] > 0 else a[i]"
    mine = xb.make_kernel(LINE, f"{text}\nif {unused}\n<> z = a[i + 1]\nend", **options)
    verdict = xb.prove(mine, against=xb.make_kernel(LINE, text, **options))
    assert verdict.status == status
    assert all("on random data" in found.message for found in verdict.findings)
