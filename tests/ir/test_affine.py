import itertools
import pickle
import random

import pytest

from xfbench.ir.affine import interval, is_affine, simplify
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access, Call, Const, Select, Var, compare, in_range
from xfbench.poly.sets import from_set, make_set

x, y = Var("x"), Var("mod")
RANGES = {"x": (-3, 4), "mod": (0, 3)}
POINTS = [{"x": a, "mod": b} for a, b in itertools.product(range(-3, 5), range(4))]


def random_affine(rng, depth):
    if depth == 0:
        return rng.choice([x, y, Const(rng.randint(-4, 4))])
    a, b = random_affine(rng, depth - 1), random_affine(rng, rng.randrange(depth))
    d = rng.choice([-3, 1, 2, 4, 8])
    choices = [a + b, a - b, a * d, a // d, a % d, -a, d * (a // d) + a % d, Call("abs", (a,))]
    choices += [Call("min", (a, b)), Call("max", (a, b)), Select(compare(x, "<", y), a, b)]
    return rng.choice(choices)


def test_simplifying_keeps_the_value_and_intervals_hold_it():
    rng = random.Random(0)
    for _ in range(400):
        expr = random_affine(rng, 3)
        forms, (low, high) = (simplify(expr), simplify(expr, RANGES)), interval(expr, RANGES)
        for point in POINTS:
            value = evaluate(expr, point)
            assert [evaluate(form, point) for form in forms] == [value, value], expr
            assert low <= value <= high, expr


def test_conditions_come_back_from_isl_with_the_same_meaning():
    rng = random.Random(1)
    box = [*in_range(x, -3, 5), *in_range(y, 0, 4)]
    for _ in range(120):
        condition = compare(random_affine(rng, 2), rng.choice(["<", ">=", "==", "!="]), 1)
        back = from_set(make_set(["x"], [*box, condition], ["mod"]), ["x"])
        for point in POINTS:
            assert all(evaluate(c, point) for c in back) == evaluate(condition, point), condition


def test_ranges_cancel_the_division_that_undoes_a_split():
    assert simplify((4 * x + y) // 4, RANGES) == x
    assert simplify((4 * x + y) % 4, RANGES) == y


@pytest.mark.parametrize(
    "expr", [x * y, x // y, x % 0, x + Const(0.5), Access("a", (x,)), Var("z")]
)
def test_what_is_not_affine(expr):
    assert not is_affine(expr, RANGES)


def test_literals_of_different_types_differ_and_nodes_survive_pickling():
    assert len({Const(1), Const(1.0), Const(True)}) == 3
    expr = Access("a", (2 * x + 1,)) * Const(float("nan"))
    assert pickle.loads(pickle.dumps(expr)) == expr


@pytest.mark.parametrize("name", ["mod", "θ", "Z3b8Z", "l.0", "exists"])
def test_names_survive_isl(name):
    assert from_set(make_set([], [compare(Var(name), ">=", 1)], [name]), []) == [
        compare(Var(name), ">=", 1)
    ]
    assert not make_set([name], in_range(Var(name) % 2, 0, 1), []).empty


def test_a_quotient_of_data_is_left_as_written():
    hashed = (Access("h", (Var("i"),)) * 1103515245 + 12345) % 1000
    assert simplify(hashed + 0) is hashed
