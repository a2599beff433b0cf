"""Whatever is typed, nothing but `xb.Error` comes out, and a kernel that does is well formed."""

import os
import random
import re

import islpy as isl
import pytest

import xfbench as xb
from tests.poly.support import points_of
from xfbench.frontend import kernel_from_cell, parse_conditions, parse_expression, parse_map
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import free_variables
from xfbench.ir.wellformed import check_well_formed
from xfbench.poly import sets

ROUNDS = int(os.environ.get("XFBENCH_FUZZ_ROUNDS", "1500"))
SEEDS = [
    ("{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<=i}", "c[i,j] = sum(k, a[i,k]*b[k,j]) {id=mm, tags=x}"),
    ("[n] -> {[i,j]: 0<=i,j<n and exists (e: i = 2e+1)}", "<> d = x[i]-x[j]\np[i] = sum(j, d*d)"),
    (
        "{[i]: 0<=i<n} {[j]: r[i]<=j<r[i+1]}",
        "for i\n<float32> s = 0 {id=z}\nfor j\ns += v[j]*x[c[j]] {dep=z}\nend\ny[i] = s\nend",
    ),
    (
        "{[i,k]: 0<=i<n and 0<=k<floor(n/2) and i mod 3 = 0}",
        "f(x) := a[x]**2 + 1.5f\nif i>1 and a[i]>0\na[i] = f(i-1)\nelif max(k, a[k]) > 2\n"
        "a[i] = 0\nelse\nb[(i+1) % n] = if(i<2, 1j, 2)\nend",
    ),
    (
        "{[i,j]: 0<=i<4 and 0<=j<m}",
        "<> m = cnt[i]\n<int32> t[4]\nt[i], p[i] = argmax(j, a[i*n+j], j)\n"
        "... lbarrier {id=b}\nh[t[3-i] & 7] += 1 {atomic, dep=b, dup=i->ii}",
    ),
    ("{[t,i]: 1<=t<T and 0<=i<n}", "for t:\n  for i:\n    if i>0: u[t,i] = u[t-1,i-1]\n  o = 2"),
]
WORDS = re.findall(
    r"\S+",
    """i j k n m a t f x s d 0 1 -1 2.5 1e999 1j 99999999999999999999999 4611686018427387904 ( ) [ ]
    { } , : ; = := += <> < <= == != + - * / // % ** & ^ << ~ ? . ... -> \\ # /* " ' $ @ \x00 ≤ α ²
    and or not if elif else end for with exists mod floor min max abs sum argmin any reduce
    segmented sqrt float32 True nan nop gbarrier {id=a} {dep=a} {dep=*} {dup=i} {inames=j} {if=s}
    implies ` ``` ⁻¹ ⌊ ⌋ √ ∞ −= 1e3 1,000 np.pi े""",
)
ODD_VALUES = [None, 0, -1, 1.5, True, "", "n", "float32", "i", [], [1], [[]], ["n", None], {}]
ODD_VALUES += [{"a": value} for value in ODD_VALUES] + [{"n": "float32"}, {"": 1}]


def mutated(text, rng):
    pieces = re.findall(r"\w+|\s|[^\w\s]", text)
    for _ in range(rng.choice([0, 1, 1, 1, 2, 3])):
        at = rng.randrange(len(pieces))
        word = rng.choice([*WORDS, "\n"] if rng.random() < 0.6 else pieces)
        if rng.random() < 0.4:
            # Swapping like for like keeps the syntax, and so gets further in.
            names = [n for n, piece in enumerate(pieces) if piece.isalnum()]
            pieces[rng.choice(names)] = pieces[rng.choice(names)]
        else:
            pieces[at : at + rng.randrange(2)] = rng.choice([[], [word], [" ", word, " "]])
    return "".join(pieces)


def assert_well_formed(kernel):
    check_well_formed(kernel)
    assert str(kernel)
    known = {*kernel.sizes, *kernel.scalars}
    assert len({s.id for s in kernel.statements}) == len(kernel.statements)
    for statement in without_rules(kernel).statements:
        for expr in statement.expressions:
            assert free_variables(expr) <= {*known, *statement.loops}
        for access in (*statement.reads, *statement.writes):
            assert len(kernel.arrays[access.name].shape) == len(access.indices)
    for array in kernel.arrays.values():
        assert all(free_variables(length) <= set(kernel.sizes) for length in array.shape)
    assert known.isdisjoint([*kernel.loops, *kernel.arrays])


def attempt(function, *args, **kwargs):
    try:
        result = function(*args, **kwargs)
        if isinstance(result, xb.Kernel):
            assert_well_formed(result)
    except xb.Error:
        return False
    except Exception as error:
        error.add_note(f"{function.__name__}{args[:2]!r} {kwargs!r}")
        raise
    return True


@pytest.mark.parametrize("loopy", [None, {"parallel": {"i": "l", "j": "g"}}], ids=["own", "loopy"])
def test_mutated_kernels(loopy):
    rng = random.Random(ROUNDS)
    accepted = 0
    for _ in range(ROUNDS):
        texts = list(rng.choice(SEEDS))
        part = rng.choice([0, 1, 1])
        texts[part] = mutated(texts[part], rng)
        accepted += attempt(xb.make_kernel, *texts, loopy=loopy)
    assert ROUNDS / 10 < accepted < ROUNDS * 0.9


def test_mutated_fragments():
    rng = random.Random(ROUNDS)
    kernel = xb.make_kernel(*SEEDS[3])
    cell = "\n".join(SEEDS[0])
    accepted = 0
    for _ in range(ROUNDS // 5):
        accepted += attempt(parse_expression, mutated("f(i) + a[k]*n", rng), kernel)
        attempt(parse_conditions, mutated("n >= 1 and exists e: n = 4e", rng), ["n"])
        attempt(parse_map, mutated("[n] -> {[i,j] -> [p,i+j]: p = n-i}", rng), ["n"])
        attempt(xb.make_einsum, mutated("i j,j k -> i k", rng), mutated("a, b, ", rng))
        attempt(kernel_from_cell, mutated("k --dtypes a,b=float32", rng), mutated(cell, rng))
        shapes = {"a": mutated("n, max(n, 4) + 1", rng)}
        attempt(xb.make_kernel, *SEEDS[0], shapes=shapes, assumptions=mutated("n>=1, m<9", rng))
    assert 0 < accepted < ROUNDS // 5


def test_arguments_of_any_type():
    good = dict(zip(("domains", "instructions"), SEEDS[0], strict=True))
    for value in ODD_VALUES:
        for key in (*good, "dtypes", "shapes", "assumptions", "name", "loopy"):
            attempt(xb.make_kernel, **{**good, key: value})
        for key in ("declarations", "default_order", "dependencies", "parallel"):
            attempt(xb.make_kernel, **good, loopy={key: value})
            attempt(xb.make_kernel, **good, loopy={key: [value]})
        for key in ("spec", "arg_names", "dtypes", "sizes"):
            attempt(xb.make_einsum, **{"spec": "i,i", key: value})


def random_condition(rng, depth=0):
    def term():
        name, factor = rng.choice("ijn"), rng.randint(2, 4)
        forms = "{v}", "{c}", "{c}{v}", "{c}*{v}", "{v} mod {c}", "floor({v}/{c})", "{v}/{c}"
        forms += "2{v} mod {c}", "(i + {v}) % {c}", "ceil(({v} - 1)/{c})", "{c}({v} - 1)"
        return rng.choice(forms).format(v=name, c=factor)

    def side():
        text = rng.choice(["", "", "-"]) + term() + rng.choice(["", f" + {term()}", f" - {term()}"])
        return text if rng.random() < 0.9 else f"{rng.choice(['min', 'max'])}(i, j + 1, n)"

    if depth < 2 and rng.random() < 0.4:
        form = rng.choice(["{} and {}", "({} or {})", "not ({}) and {}", "({} implies {})"])
        return form.format(*(random_condition(rng, depth + 1) for _ in "ab"))
    links = (
        f" {rng.choice(['<', '<=', '>', '>=', '='])} {side()}" for _ in range(rng.randint(1, 2))
    )
    return side() + "".join(links)


def test_conditions_mean_what_isl_takes_them_for():
    rng = random.Random(ROUNDS)
    compared = 0
    for _ in range(ROUNDS // 10):
        text = f"-6 <= i, j, n <= 6 and {random_condition(rng)}"
        try:
            theirs = points_of(f"{{[i, j, n]: {text}}}")
        except isl.Error:
            continue
        ours = sets.make_set("ijn", parse_conditions(text, "ijn"), ())
        assert ours.equals(theirs), text
        compared += 1
    assert compared > ROUNDS // 20
