"""Swizzled layouts."""

from itertools import product

import pytest

import xfbench as xb
from tests.judging import iota, kernel
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Const


def tile(rows, columns, dtype="float32"):
    domain = f"{{[i,j,p,q]: 0<=i,p<{rows} and 0<=j,q<{columns}}}"
    return kernel(domain, "<> t[i,j] = a[i,j] {id=fill}\no[p,q] = t[p,q] {dep=fill}", dtype)


def by_columns(columns, lanes):
    """Work items fill a row together, and then each reads its own row."""
    k = xb.split_iname(tile(32, columns), "q", lanes, inner_tag="vec")
    k = xb.split_iname(k, "j", lanes, inner_tag="vec", outer_tag="l.0")
    return xb.set_temporary_address_space(xb.tag_inames(k, {"p": "l.0"}), "t", "local")


def offsets(array):
    elements = product(*(range(evaluate(extent, {})) for extent in array.shape))
    return {e: evaluate(array.offset(tuple(map(Const, e))), {}) for e in elements}


@pytest.mark.parametrize(
    ("columns", "dtype"), [(32, "float32"), (32, "int16"), (16, "int16"), (24, "float64")]
)
def test_chunks_stay_whole_and_eight_rows_fill_the_banks(columns, dtype):
    array = xb.swizzle_array(tile(16, columns, dtype), "t").arrays["t"]
    places, length = offsets(array), 16 // array.dtype.itemsize
    assert sorted(places.values()) == list(range(16 * columns))
    assert all(place == places[i, j - j % length] + j % length for (i, j), place in places.items())
    for first, j in product((0, 8), range(0, columns, length)):
        assert len({places[first + i, j] // length % 8 for i in range(8)}) == 8


@pytest.mark.parametrize(
    "later",
    [
        lambda k: xb.split_array_axis(k, "t", 1, 6),
        lambda k: xb.split_array_axis(k, "t", 0, 3),
        lambda k: xb.pad_array(k, "t"),
        lambda k: xb.tag_array_axes(k, "t", "f,f"),
    ],
)
def test_no_later_step_lays_two_elements_on_each_other(later):
    array = later(xb.swizzle_array(tile(8, 32), "t")).arrays["t"]
    places = set(offsets(array).values())
    assert len(places) == 8 * 32
    assert max(places) < evaluate(array.strides()[1], {})


@pytest.mark.device
@pytest.mark.parametrize(("lanes", "is_whole"), [(4, True), (8, False)])
def test_a_vector_is_whole_only_within_a_chunk(lanes, is_whole):
    k = xb.swizzle_array(by_columns(32, lanes), "t")
    for backend in ("opencl", "c"):
        a = iota(32, 32, dtype="float32")
        assert (xb.run(k, {"a": a}, backend=backend)["o"] == a).all()
    assert (f"*(__local float{lanes} const *) &t" in xb.generate_opencl(k)) == is_whole
    assert ("const *) &t" in xb.generate_cuda(k)) == is_whole
    kinds = {a.vector for a in xb.memory_accesses(k) if a.array == "t"}
    assert kinds == {"whole" if is_whole else "gather"}


@pytest.mark.device
def test_the_analysis_and_the_advice_know_it():
    def conflicts(k):
        return [a.bank_conflicts for a in xb.memory_accesses(k) if a.array == "t"]

    k = by_columns(32, 4)
    assert conflicts(k) == [1, 8]
    (advice,) = (piece for piece in xb.advise(k) if piece.title == "Swizzle t")
    assert conflicts(advice.apply(k)) == [1, 1]


@pytest.mark.parametrize(
    ("arguments", "words"), [(("t",), "multiple of 8"), (("t", 12), "not 12"), (("a",), "temporar")]
)
def test_what_cannot_be_swizzled(arguments, words):
    with pytest.raises(xb.TransformError, match=words):
        xb.swizzle_array(tile(4, 12), *arguments)
