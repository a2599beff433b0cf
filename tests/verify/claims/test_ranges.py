"""What may be assumed to be in range, and on what data two kernels may be told apart."""

import pytest

import xfbench as xb
from tests.verify.claims.pairs import IJ, LINE

PAST = "{[i,j]: 0<=i<n and 0<=j<=m}"
TABLE = {"shapes": {"x": "m"}, "dtypes": {"ix": "int32"}}


def verdict(mine, reference, domain=LINE, own=None, **options):
    against = xb.make_kernel(domain, reference, **options)
    return xb.prove(xb.make_kernel(own or domain, mine, **options), against=against)


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("o[ix[i],j] += a[i]", {"o": "p, m"}),
        ("o[ix[i],j] = a[i,j]", {"o": "p, m + 1", "a": "n, m"}),
        ("o[i,j] = x[ix[i],j]", {"x": "p, m"}),
    ],
)
def test_an_index_from_data_excuses_no_other_index(text, shapes):
    found = xb.prove(xb.make_kernel(PAST, text, shapes=shapes))
    assert (found.status, found.findings[0].kind) == ("refuted", "out of bounds")
    assert xb.prove(xb.make_kernel(IJ, text, shapes=shapes)).status == "proved"


def test_a_test_of_the_cell_of_a_scatter_may_keep_a_read_in_bounds():
    text = "h[ix[i]] = a[i+1] if h[ix[i]] == 1 else 0"
    found = xb.prove(xb.make_kernel(LINE, text, shapes={"a": "n", "h": "m"}))
    assert "the indices into `a` are in range" in found.assumptions


def test_a_test_that_reads_no_data_is_tried():
    found = xb.prove(xb.make_kernel(LINE, "if i*i == 16: o[n] = 1", shapes={"o": "n"}))
    assert (found.status, found.findings[0].kind) == ("refuted", "out of bounds")


@pytest.mark.parametrize(
    ("mine", "reference", "options"),
    [
        (
            "<> t = x[ix[i]]; o[i] = t if ix[i] >= 0 else 0",
            "o[i] = x[ix[i]] if ix[i] >= 0 else 0",
            {},
        ),
        ("o[i] = a[i]; if i*i == 1000000: o[n] = 1", "o[i] = a[i]", {}),
        (
            *["if a[i]*a[i] == 144: o[i] = 1"] * 2,
            {"own": "{[i]: 0<=i<=n}", "shapes": {"a": "n + 1", "o": "n"}},
        ),
        (
            *["if a[i] > 5: o[ix[i],j] += 1"] * 2,
            {"domain": IJ, "own": PAST, "shapes": {"o": "p, m"}},
        ),
    ],
)
def test_no_more_is_assumed_in_range_than_for_the_reference(mine, reference, options):
    assert verdict(mine, reference, **options).status != "proved"


@pytest.mark.parametrize(
    "mine", ["o[i] = x[clamp(ix[i], 0, m - 1)]", "o[i] = x[ix[i]] if 0 <= ix[i] < m else 0"]
)
def test_data_that_takes_the_reference_out_of_range_refutes_nothing(mine):
    assert verdict(mine, "o[i] = x[ix[i]]", **TABLE).status == "unknown"


def test_a_wrong_gather_is_refuted_at_sizes_that_hold_its_indices():
    found = verdict("o[i] = x[m - 1 - ix[i]]", "o[i] = x[ix[i]]", **TABLE)
    assert (found.status, found.findings[0].sizes) == ("refuted", {"n": 1, "m": 2})


def test_a_fault_of_the_reference_is_named():
    found = verdict("o[i] = a[i]", "o[i] = a[i+1]", shapes={"a": "n"})
    assert found.status == "unknown"
    assert found.reason.startswith("The reference is itself at fault. With n = 1")


@pytest.mark.parametrize(
    ("domain", "mine", "reference"),
    [
        (
            "{[i]: 0<=i<4}",
            "<int8> t[2147483648]; t[0] = 1; <int32> p = i*2**30; o[i] = t[0]*a[p % 7]",
            "o[i] = int8(1)*a[i*2**30 % 7]",
        ),
        ("{[i]: 0<=i<1000}", "<int32> p = i*i*i*i; o[i] = a[p % 7]", "o[i] = a[i*i*i*i % 7]"),
    ],
)
def test_a_value_that_is_seen_to_overflow_is_not_taken_to_fit(domain, mine, reference):
    assert verdict(mine, reference, domain, shapes={"a": "7"}).status == "refuted"


@pytest.mark.parametrize(
    ("index", "dtype"),
    [
        ("ix[i] % 4 + n", "int32"),
        ("max(ix[i], n)", "int64"),
        ("int32(ix[i]) + n", "uint8"),
        ("(ix[i] & 7) - 8", "int32"),
    ],
)
def test_an_index_that_no_data_keeps_in_range_is_refuted(index, dtype):
    k = xb.make_kernel(LINE, f"o[i] = a[{index}]", shapes={"a": "n"}, dtypes={"ix": dtype})
    assert xb.prove(k).findings[0].kind == "out of bounds"


def test_an_index_that_may_wrap_into_range_is_not():
    text = "<uint8> p = ix[i] + uint8(200); o[i] = a[uint8(ix[i] + uint8(200))] + p"
    k = xb.make_kernel(LINE, text, shapes={"a": "100"}, dtypes={"ix": "uint8"})
    assert xb.prove(k).status == "proved"


def test_an_access_that_is_never_in_range_is_not_assumed_to_be():
    k = xb.make_kernel(LINE, "if a[i] > 0: o[n] = 1", shapes={"a,o": "n"})
    assert xb.prove(k).reason.startswith("Only the data can keep `o[n]` in bounds")


@pytest.mark.parametrize(("index", "status"), [("i", "proved"), ("i + n", "refuted")])
def test_an_affine_index_into_a_length_that_is_not(index, status):
    k = xb.make_kernel(LINE, f"o[i] = a[{index}]", shapes={"a": "n*n"})
    assert xb.prove(k).status == status


def test_a_wider_sum_is_told_apart_by_large_integers():
    types = {"a": "int32", "o": "int64"}
    (found,) = verdict("o[0] = 0; o[0] += a[i]", "o[0] = sum(i, a[i])", dtypes=types).findings
    assert found.sizes == {"n": 2}
    assert all(words in found.message for words in ("large integers", "as int64", "as int32"))


BLOCKS = "for i in range(n):\n y[i] = 0\n for b in range({}):\n  for j in range(4):\n   y[i] += {}"
ROWS = "for i in range(n):\n y[i] = 0\n <> e = 4*ln[i]\n for j in range({}):\n  y[i] += {}"


@pytest.mark.parametrize(
    ("blocks", "row", "element"),
    [
        ("ln[i]", "4*ln[i]", "x[{}]"),
        ("ln[i]", "e", "x[{}]"),
        ("ln[i]", "4*ln[i]", "x[ix[i] + {}]"),
        ("ln[i], ln[i+1]", "4*ln[i], 4*ln[i+1]", "x[{}]"),
        ("1, ln[i]", "4, e", "x[{}]"),
    ],
)
def test_a_loop_with_a_multiple_of_data_as_its_bound_is_run_in_full(blocks, row, element):
    def judged(index):
        mine = xb.make_kernel(BLOCKS.format(blocks, element.format(index)), shapes={"x": "m"})
        reference = xb.make_kernel(ROWS.format(row, element.format("j")), shapes={"x": "m"})
        return xb.prove(mine, against=reference).status

    assert judged("4*b + j") != "refuted"
    assert judged("4*b + j//2") == "refuted"
