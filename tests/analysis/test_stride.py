import itertools

import pytest

import xfbench as xb
from xfbench.ir.evaluate import evaluate


def matmul():
    domain = "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}"
    return xb.make_kernel(domain, "c[i,j] = sum(k, a[i,k]*b[k,j])", dtypes={"a,b": "float32"})


def joined(rows, columns, by):
    kernel = xb.make_kernel(f"{{[i,j]: 0<=i<{rows} and 0<=j<{columns}}}", "a[i,j] = b[j,i]")
    return xb.split_iname(xb.join_inames(kernel, "i,j", "f"), "f", by)


def test_ints_and_expressions_in_the_sizes():
    strides = {(a, n): xb.stride(matmul(), a, n) for a in "ab" for n in "ijk"}
    assert (strides["a", "k"], strides["a", "j"], strides["b", "j"]) == (1, 0, 1)
    assert type(strides["a", "k"]) is int
    assert (str(strides["a", "i"]), str(strides["b", "k"])) == ("l", "m")
    assert str(xb.stride(xb.split_iname(matmul(), "i", 16), "a", "i_outer")) == "16*l"


def test_divisibility_decides_after_a_join_and_a_split():
    assert [xb.stride(joined(4, 6, 3), name, "f_inner") for name in "ab"] == [1, 4]
    assert [xb.stride(joined(4, 6, 4), name, "f_inner") for name in "ab"] == [1, None]
    result = xb.stride(joined(4, 6, 4), "b", "f_inner", explain=True)
    assert {move.elements for move in result.witness} == {4, -19}
    assert "not linear" in str(result)


@pytest.mark.parametrize("case", list(itertools.product((2, 5), (4, 6), (2, 3, 6, 8))))
def test_joins_and_splits_agree_with_enumeration(case):
    rows, columns, by = case
    address = [f % columns * rows + f // columns for f in range(rows * columns)]
    for loop, step in (("f_inner", 1), ("f_outer", by)):
        starts = [f for f in range(len(address) - step) if step == by or (f + 1) % by]
        moves = {address[f + step] - address[f] for f in starts}
        result = xb.stride(joined(*case), "b", loop, explain=True)
        if len(moves) > 1:
            assert result.value is None
            for move in result.witness:
                f = by * move.iteration["f_outer"] + move.iteration["f_inner"]
                assert address[f + step] - address[f] == move.elements
        elif moves:
            assert {result.value} == moves


def test_a_witness_with_symbolic_sizes():
    kernel = xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<6}", "a[i,j] = b[j,i]")
    kernel = xb.join_inames(kernel, "i,j", "f")
    assert xb.stride(kernel, "a", "f") == 1
    first, second = xb.stride(kernel, "b", "f", explain=True).witness
    assert first.sizes == second.sizes
    assert first.elements != second.elements


def test_layouts_and_padding():
    columns = xb.tag_array_axes(matmul(), "a", "f,f")
    assert (xb.stride(columns, "a", "i"), str(xb.stride(columns, "a", "k"))) == (1, "n")
    padded = xb.add_padding(matmul(), "a", 0, 64)
    assert evaluate(xb.stride(padded, "a", "i"), {"l": 17}) == 32
    panels = xb.tag_array_axes(xb.split_array_axis(matmul(), "a", 1, 4), "a", "N1,N2,N0")
    assert (xb.stride(panels, "a", "i"), xb.stride(panels, "a", "k")) == (4, None)
    split = xb.split_iname(panels, "k", 4)
    assert (xb.stride(split, "a", "k_inner"), str(xb.stride(split, "a", "k_outer"))) == (1, "4*n")


def test_rules_and_copies_are_seen_through():
    ruled = xb.make_kernel("{[i,j]: 0<=i,j<8}", "f(p, q) := a[q,p]\no[i,j] = f(i, j)")
    assert xb.stride(ruled, "a", "j") == 8
    fetched = xb.add_prefetch(xb.tile(matmul(), "i,j,k", 8), "b", "k_inner,j_inner")
    assert str(xb.stride(fetched, "b", "k_inner")) == "m"
    assert xb.stride(fetched, "b", "j_inner") == 1


@pytest.mark.parametrize(
    ("domain", "text", "expected"),
    [
        ("0<=i<n", "o[i] = a[n-1-i]", -1),
        ("0<=i<n", "o[i] = a[i] + a[i+1]", 1),
        ("0<=i<n", "o[i] = a[i] + a[2*i]", None),
        ("0<=i<n", "o[i] = a[i//2]", None),
        ("0<=i<n", "o[i] = a[i*i]", None),
        ("0<=i<n", "o[i] = a[ix[i]]", None),
        ("0<=i<n and i mod 3 = 0", "o[i] = a[2*i]", 2),
        ("0<=i<1", "o[i] = a[5*i]", 5),
    ],
)
def test_odd_accesses(domain, text, expected):
    kernel = xb.make_kernel(f"{{[i]: {domain}}}", text, shapes={"a": "m"})
    assert xb.stride(kernel, "a", "i") == expected


def test_an_index_flattened_by_hand():
    kernel = xb.make_kernel("{[i,j]: 0<=i,j<n}", "o[i,j] = a[n*i + j]", shapes={"a": "n*n"})
    assert (str(xb.stride(kernel, "a", "i")), xb.stride(kernel, "a", "j")) == ("n", 1)


def test_bad_requests():
    with pytest.raises(xb.Error, match="no array named 'x'"):
        xb.stride(matmul(), "x", "i")
    with pytest.raises(xb.Error, match="no loop named 'kk'"):
        xb.stride(matmul(), "a", "kk")


@pytest.mark.parametrize(
    ("text", "along_i", "along_j"),
    [
        ("<> p = 2*i\no[i,j] = a[p + j]", 2, 1),
        ("o[i,j] = a[(i << 3) + j]", 8, 1),
        ("<> p = ix[i]\no[i,j] = a[p + j]", None, 1),
        ("<> p = 0\nfor i, j\np += 2\no[i,j] = a[p]\nend", None, None),
    ],
)
def test_an_index_that_is_kept_in_a_temporary(text, along_i, along_j):
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", text)
    assert (xb.stride(k, "a", "i"), xb.stride(k, "a", "j")) == (along_i, along_j)
