"""A wrong kernel is refuted at the smallest sizes, in the names of both kernels."""

import pytest

import xfbench as xb
from tests.verify.claims import pairs
from tests.verify.claims.erasing import erased
from tests.verify.claims.pairs import IJ, LINE, MATMUL, MATVEC, TOTAL, TRANSPOSE, make


def slip(kernel, right, wrong):
    """The kernel with a slip in its domains, text or tags."""
    parts = ["\n".join(part) if isinstance(part, list) else part for part in kernel]
    assert any(right in part for part in parts)
    return [part.replace(right, wrong, 1) for part in parts]


#: The kernel, its reference, and the kind and sizes of the finding.
WRONG = {
    "a bound": (slip(TRANSPOSE, "0<=j<m", "1<=j<m"), TRANSPOSE, "missing", {"n": 1, "m": 1}),
    "a bound too far": (
        slip(TRANSPOSE, "i<n", "i<=n"),
        TRANSPOSE,
        "out of bounds",
        {"n": 0, "m": 1},
    ),
    "no remainder": (
        ("{[x,p]: 0<=p<32 and 0<=x<max(1, floor(n/32)) and 32x+p<n}", "o[32*x+p] = 2*a[32*x+p]"),
        (LINE, "o[i] = 2*a[i]"),
        "missing",
        {"n": 33},
    ),
    "no remainder of a sum": (
        slip(pairs.REMAINDER, "acc += a[r,e]*x[e]", ""),
        MATVEC,
        "missing",
        {"n": 1, "m": 1},
    ),
    "a remainder twice": (
        slip(pairs.REMAINDER, "2*floor(m/2)<=e", "0<=e"),
        MATVEC,
        "duplicate",
        {"n": 1, "m": 2},
    ),
    "swapped indices": (
        ("{[p,q]: 0<=p,q<n}", "b[p,q] = a[p,q]"),
        ("{[i,j]: 0<=i,j<n}", "b[i,j] = a[j,i]"),
        "value",
        {"n": 2},
    ),
    "an operator": (
        slip(pairs.ACCUMULATOR, "acc + x", "acc - x"),
        MATVEC,
        "value",
        {"n": 1, "m": 1},
    ),
    "a constant": (slip(pairs.TILES, "2*a", "3*a"), TRANSPOSE, "value", {"n": 1, "m": 1}),
    "no start": ((IJ, "y[i] += a[i,j]*x[j]"), MATVEC, "missing", {"n": 1, "m": 0}),
    "a stage of a tree": (slip(pairs.STAGED_TREE, "t[y + 2]", "t[y + 4]"), TOTAL, None, {"n": 3}),
    "a tile": (
        slip(pairs.TILED_MATMUL, "tb[q,c2]", "tb[c2,q]"),
        MATMUL,
        None,
        {"n": 1, "m": 2, "l": 1},
    ),
    "padding with ones": (
        slip(pairs.STAGED_TREE, "else 0", "else 1"),
        TOTAL,
        "extra",
        {"n": 1},
    ),
    "a sweep the wrong way": (
        (
            "{[s,p]: 0<=s<T and 1<=p<n-1}",
            "for s, p\n u[n-1-p] = (u[n-2-p] + u[n-1-p] + u[n-p])/3\n end",
        ),
        pairs.SEIDEL,
        "dependence",
        {"T": 1, "n": 4},
    ),
    "no barrier between groups": (
        ("{[p,q]: 1<=p<n and 1<=q<m}", "u[p,q] = max(u[p-1,q], u[p,q-1])*w[p,q]", "p:g.0"),
        pairs.WAVE,
        "race",
        {"n": 3, "m": 2},
    ),
    "a halving loop with all work items": (
        slip(pairs.HALVING, "v < 32 >> s", "v < 32"),
        MATVEC,
        "race",
        {"n": 1, "m": 0},
    ),
    "padding of one factor alone": (
        slip(pairs.TILED_MATMUL, "< m else 0", "< m else inf"),
        MATMUL,
        "extra",
        {"n": 1, "m": 1, "l": 1},
    ),
    "a test the other way": (
        (LINE, "<float32> t = 0\n if a[i] < 0\n t += a[i]\n end\n s[0] = t"),
        (LINE, "s[0] = sum(i, a[i] if a[i] > 0 else 0)"),
        "value",
        {"n": 1},
    ),
    "a start that is scaled twice": (
        slip(
            pairs.GEMM,
            "beta*c[i,j] + alpha*sum(k, a[i,k]*b[k,j])",
            "alpha*(beta*c[i,j] + sum(k, a[i,k]*b[k,j]))",
        ),
        pairs.GEMM_UPDATES,
        "value",
        {"n": 1, "m": 1, "l": 0},
    ),
    "a halving loop cut short": (
        slip(pairs.HALVING, "s<6", "s<5"),
        MATVEC,
        "missing",
        {"n": 1, "m": 2},
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_slip_is_refuted_at_the_smallest_sizes(name):
    kernel, reference, kind, sizes = WRONG[name]
    verdict = xb.prove(make(*kernel), against=make(*reference))
    assert (verdict.status, verdict.first_bad_step) == ("refuted", None)
    found = verdict.findings[0]
    assert sum(found.sizes.values()) == sum(sizes.values())
    assert kind is None or (found.kind, found.sizes) == (kind, sizes)


def test_a_finding_has_the_names_of_both_kernels():
    kernel = make("{[row,col]: 0<=row,col<n}", "b[row,col] = a[row,col] {id=mine}")
    reference = make("{[i,j]: 0<=i,j<n}", "b[i,j] = a[j,i] {id=theirs}")
    (found,) = xb.prove(kernel, against=reference).findings
    ours = found.iterations[0]
    assert (found.array, found.element) == ("b", (0, 1))
    assert (ours.statement, ours.current) == ("mine", {"row": 0, "col": 1})
    assert (ours.original_statement, ours.original) == ("theirs", {"i": 0, "j": 1})
    for words in ("(row=0, col=1) of `mine`", "(i=0, j=1) of `theirs`", "`a[0,1]`", "`a[1,0]`"):
        assert words in found.message


def test_large_fixed_sizes_are_run_for_one_element():
    cube = "{[i,j,k]: 0<=i,j,k<1024}"
    kernel, reference = (make(cube, f"c[i,j] = sum(k, a[i,k]*{b})") for b in ("b[j,k]", "b[k,j]"))
    assert xb.prove(kernel, against=reference).findings[0].element == (0, 0)


def test_large_tiles_are_run_for_one_element():
    domains, text, tags = slip(pairs.TILED_MATMUL, "4kt<l", "4kt<l and (kt = 0 or 4kt + 4 <= l)")
    kernel = make(domains.replace("4", "32"), text.replace("4", "32"), tags)
    found = xb.prove(kernel, against=make(*MATMUL)).findings[0]
    assert found.sizes == {"n": 1, "m": 1, "l": 33}


def test_an_element_of_a_flat_array_has_one_index():
    shapes = {"a,b": "n*m"}
    kernel = make(IJ, "b[i*m + j] = a[i*m + j]*(i + 1)", shapes=shapes)
    found = xb.prove(kernel, against=make(IJ, "b[i*m + j] = a[i*m + j]", shapes=shapes)).findings[0]
    assert (found.sizes, found.element) == ({"n": 2, "m": 1}, (1,))


def test_a_difference_that_is_too_large_to_run_is_not_refuted_on_a_guess():
    square = "{[i,j]: 0<=i,j<2000}"
    kernel = make(square, "for i, j\n u[i] = u[i]*u[i] - a[i,1999-j]*0\n end")
    reference = make(square, "for i, j\n u[i] = u[i]*u[i] - a[i,j]*0\n end")
    assert xb.prove(kernel, against=reference).status != "refuted"


def test_equal_kernels_without_a_proof_are_unknown():
    verdict = xb.prove(make(LINE, "o[i] = a[i] + a[i]"), against=make(LINE, "o[i] = 2*a[i]"))
    assert verdict.status == "unknown"
    assert "`a[i] + a[i]`" in verdict.reason


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
def test_a_guess_under_a_bound_that_is_not_affine_can_be_worded():
    text = "if d[0] > 0: o[0] += 1\nfor i, j\nh[0] += a[i+1] + float16(j) - b[j,i]*c[j]\nend"
    types = {"a,b,h,o": "float16", "c": "bool"}
    reference = xb.make_kernel("{[i,j]: 0<=i,j<n}", text, dtypes=types)
    joined = xb.split_iname(xb.join_inames(reference, ["j", "i"], "p"), "p", 4)
    assert xb.prove(erased(joined), against=reference).status == "refuted"


def test_a_fault_in_the_imaginary_part_is_seen():
    mine, reference = (
        xb.make_kernel("{[i]: 0<=i<n}", f"o[i] = {a}*b[i]", dtypes={"a,b": "complex64"})
        for a in ("a[i]", "conj(a[i])")
    )
    assert xb.prove(mine, against=reference).status == "refuted"
