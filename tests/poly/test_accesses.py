"""The walk over a statement's accesses, and the relations made from them."""

import itertools

import pytest

import xfbench as xb
from xfbench.ir.evaluate import evaluate
from xfbench.ir.tree import positions
from xfbench.poly.accesses import access_relation, binding, nests, references
from xfbench.poly.counting import all_points
from xfbench.poly.dependences import apart, common_loops, conflicts, distances, ordered

SIZES = {"n": 4}


def kernel(text, **options):
    return xb.make_kernel("{[i,j,k]: 0<=i,j<n and 0<=k<=i}", text, **options)


def elements(use, dims=None):
    dims = use.loops if dims is None else dims
    return access_relation(dims, use.access.indices, use.iterations.conditions, ["n"], use.loops)


def listed(pairs):
    return all_points(pairs.flat.at(SIZES))


def test_each_access_has_its_loops_and_guards():
    (statement,) = kernel("o[p[i]] = sum(k, a[k] if k > 0 and b[k-1] > 0 else c[i])").statements
    found = {
        str(use.access): (use.loops, [str(guard.expr) for guard in use.iterations.guards])
        for use in references(statement)
    }
    assert found == {
        "p[i]": (("i",), []),
        "b[k - 1]": (("i", "k"), ["k > 0"]),
        "a[k]": (("i", "k"), ["k > 0", "b[k - 1] > 0"]),
        "c[i]": (("i", "k"), ["not (k > 0 and b[k - 1] > 0)"]),
        "o[p[i]]": (("i",), []),
    }
    assert [use.writes for use in references(statement)] == [False] * 4 + [True]


def test_a_loop_is_bound_by_the_outermost_nest_that_has_it():
    (statement,) = kernel("o[i] = sum(j, a[j]*sum(k, a[k]))").statements
    assert [at.loops for at in nests(statement)] == [("i",), ("i", "j"), ("i", "j", "k")]
    assert [at.loops for at in binding(statement, ["j"])] == [("i", "j")]
    assert not binding(statement, ["other"])


def test_inner_loops_are_projected_out_and_an_index_from_data_is_free():
    (statement,) = kernel("o[i] = sum(k, a[2*k]) + b[i, p[i]]").statements
    uses = {use.array: use for use in references(statement)}
    assert listed(elements(uses["a"], ["i"])) == [
        (i, 2 * k) for i in range(4) for k in range(i + 1)
    ]
    gathered = elements(uses["b"])
    assert not gathered.single_valued
    assert gathered.reverse.single_valued


@pytest.mark.parametrize("read", ["u[j, i]", "u[i//2, (j + 1) % 3]", "u[i, j-1] if j > 0 else 0"])
def test_ordered_conflicts_are_those_of_an_enumeration(read):
    k = kernel(f"u[i, j] = {read}", dtypes={"u": "float32"})
    second, first = references(k.statements[0])
    common = common_loops(first, second, positions(k.statements))

    def touched(use):
        for i, j in itertools.product(range(4), repeat=2):
            at = {"i": i, "j": j, **SIZES}
            if all(evaluate(condition, at) for condition in use.iterations.conditions):
                yield (i, j), [evaluate(index, at) for index in use.access.indices]

    meeting = [(a, b) for a, x in touched(first) for b, y in touched(second) if x == y]
    pairs = conflicts(elements(first), elements(second))
    for level in range(3):
        at_level = [
            (a, b)
            for a, b in meeting
            if a[:level] == b[:level] and (level == 2 or a[level] < b[level])
        ]
        assert listed(ordered(pairs, common, level)) == [a + b for a, b in at_level]
    gaps = sorted({(b[0] - a[0], b[1] - a[1]) for a, b in meeting})
    assert all_points(distances(pairs, common).at(SIZES)) == gaps
    assert apart(pairs, common[:1]) == any(gap[0] for gap in gaps)


def test_dependences_heed_a_guard_that_and_gives():
    text = "u[i] = 1 if i == 0 and u[3] > 0 else 2"
    found = xb.dependences(xb.make_kernel("{[i]: 0<=i<9}", text, dtypes={"u": "int32"}))
    assert [(edge.kind, edge.distance) for edge in found] == [("anti", (3,))]


def test_an_access_that_a_test_has_made_is_not_counted_again():
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i] if a[i] > 0 else 0", dtypes={"a": "float32"})
    assert xb.counts(k, {"n": 10}).loaded_bytes["global"] == 40
