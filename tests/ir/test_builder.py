"""Kernels without text, and the places of those that have one."""

import numpy as np
import pytest

import xfbench as xb
from xfbench.frontend import complete
from xfbench.frontend.text.declarations import read_declarations
from xfbench.ir.builder import Builder
from xfbench.ir.expr import Access, Var, compare
from xfbench.runtime import interpret

N = Var("n")


def at(name, *indices):
    return Access(name, indices)


def test_a_built_kernel_is_the_one_that_its_text_gives():
    built = Builder("xf_kernel")
    with built.loop("i", 0, N) as i, built.where(compare(at("x", i), ">", 0)):
        term = at("a", i, Var("j")) * at("x", Var("j"))
        built.assign(at("y", i), 2 * built.reduce("sum", {"j": (0, N)}, term))
    dtypes = {"a,x": "float32"}
    text = "if x[i] > 0: y[i] = 2*sum(j, a[i,j]*x[j])"
    written = xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<n}", text, dtypes=dtypes)
    assert complete(built, read_declarations(dtypes, None)).fingerprint == written.fingerprint


def test_two_loops_of_one_name_run_one_after_the_other():
    built = Builder("mirror")
    with built.loop("i", 0, N) as i:
        built.assign(at("t", i), at("a", i))
    with built.loop("i", 0, N) as i:
        built.assign(at("o", i), at("t", N - 1 - i))
        built.assign(at("p", i), at("o", i) + 1)
    kernel = complete(built, read_declarations(None, None))
    result = interpret(kernel, {"a": np.int8([1, 2, 3])})
    assert (result["o"].tolist(), result["p"].tolist()) == ([3, 2, 1], [4, 3, 2])


def test_a_mistake_in_a_built_kernel_needs_no_place():
    built = Builder("k")
    with built.loop("i", 0, N) as i:
        built.assign(at("o", i), at("a", i) + at("a", i, i))
    with pytest.raises(xb.ParseError, match=r"^'a' has 1 axis, but 2 here\.$"):
        complete(built, read_declarations(None, None))


def position(place):
    return place.source.line_number(place.start), place.source.column(place.start)


def test_statements_and_accesses_keep_their_places_through_steps():
    text = "t[i] = a[i]\no[i] += u[i + 1] if u[i] > 0 else a[i] {id=s}"
    kernel = xb.make_kernel("{[i]: 0<=i<n}", text)
    fetched = xb.add_prefetch(xb.split_iname(kernel, "i", 4), "a", "i_inner", within="id:s")
    statement = fetched.statement("s")
    places = {str(a): position(statement.place_of(a)) for a in statement.accesses}
    assert position(statement.place) == position(fetched.statement("a_fetch_rule").place) == (2, 0)
    assert places["u[4*i_outer + i_inner]"] == (2, 20)
    assert places["u[4*i_outer + i_inner + 1]"] == (2, 8)
    assert places["a_fetch[i_inner]"] == (2, 0)


def test_places_are_no_part_of_the_program():
    one, other = (xb.make_kernel("{[i]: 0<=i<n}", text) for text in ("o[i]=1", "\n o[i] = 1"))
    assert one.fingerprint == other.fingerprint


def test_an_error_points_at_the_access_that_is_wrong():
    with pytest.raises(xb.ParseError) as caught:
        xb.make_kernel("{[i,j]: 1<=i,j<n}", "o[i,j] = u[i-1,j] + u[i+1] + u[i,j+1]")
    line, caret = str(caught.value).splitlines()[-2:]
    assert line[caret.index("^") :].startswith("u[i+1]")
