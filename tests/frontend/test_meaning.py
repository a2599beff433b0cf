"""What kernels compute, by the reference interpreter, against NumPy."""

import numpy as np
import pytest

import xfbench as xb
from xfbench.ir.tree import Nest, loop_tree
from xfbench.runtime import interpret

A = np.array([3, -1, 4, 1, -5, 9, 2], np.int32)
B = np.array([2, 7, 1, 8, 2, 8, 1], np.int32)
M = np.arange(49, dtype=np.int32).reshape(7, 7) % 11
ALL = "{[i,j,k]: 0<=i,j,k<7}"


def computed(text, domain=ALL, **options):
    kernel = xb.make_kernel(domain, text, **options)
    given = {"a": A, "b": B, "m": M}
    return interpret(kernel, {n: v.copy() for n, v in given.items() if n in kernel.arrays})


def outline(text, domain=ALL):
    def named(statement):
        return statement.target.name if statement.writes else statement.kind

    def shown(body):
        return " ".join(
            f"{n.loop}({shown(n.body)})" if isinstance(n, Nest) else named(n) for n in body
        )

    return shown(loop_tree(xb.make_kernel(domain, text).statements))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("o[i] = -a[i]**2 + 2**3**2 - 7 - 2", -(A**2) + 503),
        ("o[i] = a[i] // 2 + 10*(a[i] % 3)", A // 2 + 10 * (A % 3)),
        ("o[i] = (a[i] & 6 | 1) ^ b[i] << 1", (A & 6 | 1) ^ B << 1),
        ("o[i] = a[i] if 0 < a[i] <= 3 else b[i]", np.where((A > 0) & (A <= 3), A, B)),
        ("o[i] = if(a[i] > 0 && !(b[i] == 8), 1, 0)", (A > 0) & (B != 8)),
        ("o[i] = a[i] > 0 ? a[i] : -1", np.where(A > 0, A, -1)),
        ("o[i] = fmin(fabs(a[i]), pow(b[i], 2)) + np.sqrt(4.0)", np.minimum(abs(A), B**2) + 2),
        (
            "o[i] = max(a[i], b[i], 3) + min(i, 2)",
            np.maximum(A, B).clip(3) + np.arange(7).clip(0, 2),
        ),
        ("o[i] = max(i, a[i])", np.maximum(np.arange(7), A)),
        ("top(x) := max(i, x*a[i])\no[i] = a[i] - top(2)", A - (2 * A).max()),
        ("o[i] = a[min(i, 6 - i)] + a[i]", A[[0, 1, 2, 3, 2, 1, 0]] + A),
        ("o[i] = float32(a[i])/2 + 0.5f + (2j).imag + 0x10", A / 2 + 18.5),
        ("o[i] = m[i][6-i] + 0*m[6,6]", np.fliplr(M).diagonal()),
        ("o[i] = a[i]; o[i] *= 3; o[i] -= b[i]", 3 * A - B),
        ("o[i] = reduce(max, j, m[i,j]) + simul_reduce(sum, [j,k], m[j,k])", M.max(1) + M.sum()),
        ("o = product(i, b[i]) + min(j, a[j])", B.prod() + A.min()),
        ("o[i] = any(j, m[i,j] == 0) and all(k, m[i,k] < 10)", (M == 0).any(1) & (M < 10).all(1)),
        ("o[i] = a[i] - sum(i, a[i])", A - A.sum()),
        ("o = sum(i, a[i]*sum(i, b[i]))", A.sum() * B.sum()),
        ("f(x, y) := m[x,y] + g\ng := 2*a[i]\no[i] = sum(j, f(j, i))", M.sum(0) + 14 * A),
        ("f(i) := sum(k, m[i,k])\no[i] = f(6 - i)", M.sum(1)[::-1]),
        ("o = argmin(i, b[i])", 2),
        ("f(x) := x\n<> top, o[i] = argmax(j, f(m[i,j]), j)", M.argmax(1)),
        ("o[i] = 1 + argmax(j, m[j,i])", 1 + M.argmax(0)),
        ("o, <> seen = reduce(segmented(sum), i, b[i], a[i] < 0)", B[4:].sum()),
        ("o[i] = b[i] {id=late, dep=ear*}\no[i] = a[i] {id=early}", B),
        ("o[i] = t[i] {dep=sq}\n<> t[i] = a[i]\nt[i] = t[i]**2 {id=sq}", A**2),
        ("<> t[i] = a[i]\n<> s = sum(k, t[k])\no[i] = t[i]*s", A * A.sum()),
        ("<> t[k] = a[k]\no = sum(k, t[k]*t[6-k])", A @ A[::-1]),
        ("<> t = a[i]\n<> two = 2\nc[j] = b[j]\no[i] = t*two", 2 * A),
        ("<> t = a[i]\n<> u = b[j]\no[i,j] = t*u", np.outer(A, B)),
        (
            "<> d = a[i] - b[j]\np[i] = sum(j, d)\no[i] = sum(j, d*d)",
            ((A[:, None] - B) ** 2).sum(1),
        ),
        ("<> d = b[j]\no[i] = sum(j, d*m[i,j])", M @ B),
        ("<> s = 0 {inames=j}\ns += m[i,j]\no[j] = s", M.sum(0)),
        ("<> s = 0\ns += a[i]\no[i] = s", A.cumsum()),
        ("<> s = 0\nfor i\ns += a[i]\nend\nfor i\no[i] = s\nend", np.full(7, A.sum())),
        ("for i\n<> t = a[i]\nend\nfor i\no[i] = t\nend", A),
        ("for i\nfor j\n<> t = m[i,j]\nend\nend\no[k] = t", np.full(7, M[-1, -1])),
        ("<> t[i] = a[i]\no[i] = t[6-i] {dup=i->again}", A[::-1]),
        (
            "o[i] = a[i]\nif o[i] > 0\no[i] = -1\nelif o[i] == -1\no[i] = 7\nelse\no[i] = 0\nend",
            [-1, 7, -1, -1, 0, -1, -1],
        ),
        ("o[i] = a[i]\nif o[i] < 2\no[i] += 1 {inames=j}\nend", A + 7 * (A < 2)),
        ("o[i] = 0\nif sum(j, m[i,j]) > 35\no[i] = 1\nend", M.sum(1) > 35),
        ("o[i] = 0\no[i] = 1 {if=a[i] > 1:not b[i] == 8}", (A > 1) & (B != 8)),
        (
            "for i:\n  if a[i] < 0:\n    o[i] = 0\n  else:\n    o[i] = 1\n"
            "    if i > 4: o[i] = 2\n  o[i] += 10",
            [11, 10, 11, 11, 10, 12, 12],
        ),
        ("if a[i] < 0: o[i] = 0\nelse: o[i] = a[i]", A.clip(0)),
        ("with {id_prefix=w, inames=j}\no = 5\nend", 5),
    ],
)
def test_statements(text, expected):
    np.testing.assert_array_equal(computed(text)["o"], expected)


@pytest.mark.parametrize(
    ("domain", "expected"),
    [
        ("{[i,k]: 0<=i<4 and 0<=k<i}", [0, 1, 3, 6]),
        ("{[i,k]: 0<=k<=i<4}", [1, 3, 6, 10]),
        ("{[k,i]: 0<=i<=k<3}", [6, 5, 3]),
        (["{[i]: 0<=i<4}", "{[k]: i<=k<2}"], [3, 2, 0, 0]),
        ("{[i]: 0<=i<2}\n{[k]: 0<=k<5 and k mod 2 = i}", [9, 6]),
        ("{[i,k]: 0<=i<3, 0<=k<2}", [3, 3, 3]),
        ("{[i=0:1, k=1:2]}", [5, 5]),
        ("{[i,k]: 0<=i<2 and 0<=k<9 and exists (e: k = 4e + i)}", [15, 8]),
        ("{[i,k]: 0<=i<2 and (0<=k<1 or 5<=k<6+i)}", [7, 14]),
        ("{[i,k]: 0<=i<2 and k = 0; [p,q]: 0<=p<2 and q = 3 + p}", [5, 6]),
        ("{[i,k]: 0<=i<7 and 0<=k<b[i]}", B * (B + 1) // 2),
        ("{[k,i]: 0<=i<7 and a[i]<=k<=a[i]}", A + 1),
    ],
)
def test_sums_over_domains(domain, expected):
    np.testing.assert_array_equal(computed("o[i] = sum(k, k + 1)", domain)["o"], expected)


def test_a_bound_that_the_kernel_computes():
    text = "<> stop = b[i] - 1\no[i] = sum(k, 1)\nc[i] = 0\nc[i] += k"
    found = computed(text, ["{[k]: 0<=k<stop}", "{[i]: 0<=i<7}"])
    np.testing.assert_array_equal(found["o"], B - 1)
    np.testing.assert_array_equal(found["c"], (B - 1) * (B - 2) // 2)


def test_an_empty_loop_leaves_other_statements_alone():
    kernel = xb.make_kernel("{[i,j,k]: 0<=j<=i<3 and 0<=k<n}", "o[i] = 1; p[k] = 2")
    assert interpret(kernel, {}, {"n": 0})["o"].tolist() == [1, 1, 1]


def test_a_scalar_does_not_turn_a_recurrence_round():
    text = "<> w = b[j]\nm[i,j] = m[i-1,j+1]*w"
    expected = M.copy()
    for i, j in np.ndindex(6, 6):
        expected[i + 1, j] = expected[i, j + 1] * B[j]
    found = computed(text, "{[i,j]: 1<=i<7 and 0<=j<6}", shapes={"b": 7})
    np.testing.assert_array_equal(found["m"], expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("c[j,i] = 1", "i(j(c))"),
        ("for j, i\nc[i,j] = 1\nend", "j(i(c))"),
        ("p[i] = 1; q[j] = 2; r[i] = 3", "i(p r) j(q)"),
        ("p[i] = 1; q[j] = p[j]; r[i] = q[i]", "i(p) j(q) i(r)"),
        ("p[i] = 0; p[i] += m[i,j]; q[i] = p[i]", "i(p j(p) q)"),
        ("<> d = m[i,j]; p[i] = sum(j, d)", "i(j(d p))"),
        ("p[i] = 1; ... lbarrier; q[i] = 2", "i(p) lbarrier i(q)"),
        ("for i; p[i] = 1; end; for i; q[i] = p[i]; end", "i(p q)"),
        ("for k; for i; p[i] = 1; end; for i; q[i] = p[6-i]; end; end", "k(i(p) nop i(q))"),
        ("p[i] = 1; q[j] = 2; r[i] = q[0]; s[j] = p[0]", "j(q) i(p r) j(s)"),
        ("for i; <> t = a[i]; end; for i; q[i] = t; end", "i(t q)"),
        ("for k; p[i] = m[k,i]; end; for k; q[k] = p[k]; end", "k(i(p)) nop k(q)"),
        ("for k; for i, j; <> t[i+j] = k; end; for j; q[j] = t[j]; end; end", "k(i(j(t)) j(q))"),
    ],
)
def test_nests(text, expected):
    assert outline(text) == expected


def test_ids_and_options():
    text = "p[i] = 1\nq[i] = 2 {id=insn_0, tags=x:y}\nr[0] += i {atomic}\ns = 1 {id_prefix=last}"
    statements = xb.make_kernel(ALL, text).statements
    assert [s.id for s in statements] == ["insn", "insn_0", "insn_1", "last"]
    assert statements[1].tags == ("x", "y")
    assert [s.atomic for s in statements] == [False, False, True, False]


@pytest.mark.parametrize(
    "spec", ["ij,jk->ik", "ii->i", "ij->", "ij, j", "ba", "αβ,β→α", "ab,ab,b->ba"]
)
def test_einsum(spec):
    latin = spec.translate(str.maketrans({"α": "a", "β": "b", "→": "->"}))
    terms = latin.replace(" ", "").partition("->")[0].split(",")
    operands = dict(zip("abc", (M if len(term) == 2 else A for term in terms), strict=False))
    found = interpret(xb.make_einsum(spec, list(operands)), operands)["out"]
    np.testing.assert_array_equal(found, np.einsum(latin, *operands.values()))


def test_einsum_with_known_sizes():
    kernel = xb.make_einsum("xre,rij,xej->ei", "J,D,u", sizes={"x,r": 3, "i,j": 35, "e": "Nel"})
    assert kernel.sizes == ("Nel",)
    assert [str(n) for n in kernel.arrays["u"].shape] == ["3", "Nel", "35"]
    assert len(kernel.history) == 1


def test_einsum_with_one_type():
    kernel = xb.make_einsum("ik,kj->ij", dtypes=np.float32)
    assert [kernel.arrays[name].dtype for name in "ab"] == ["float32", "float32"]
