"""Reductions and scans."""

import numpy as np

import xfbench.loopy as lp


def several_in_one_kernel(queue, rng):
    knl = lp.make_kernel(
        "{[i,j,k,l]: 0<=i,j,k,l<n}",
        "low = min(i, a[i])\nhigh = max(j, a[j])\ntotal = sum(k, a[k])\nall_ = product(l, a[l])",
        options=lp.Options(return_dict=True),
    )
    a = rng.random(6) + 0.5
    _, found = knl(queue, a=a)
    return [found[name] for name in ("low", "high", "total", "all_")], (
        a.min(),
        a.max(),
        a.sum(),
        a.prod(),
    )


def tree_in_a_work_group(queue, rng):
    knl = lp.make_kernel("{[row,i]: 0<=row<n and 0<=i<13}", "s[row] = sum(i, a[row,i])")
    a = rng.integers(0, 99, (4, 13), np.int32)
    return lp.tag_inames(knl, "row:g.0, i:l.0")(queue, a=a)[1][0], a.sum(1)


def strided_then_tree(queue, rng):
    knl = lp.make_kernel("{[i]: 0<=i<n}", "z[0] = sum(i, a[i]*a[i])", assumptions="n>=16")
    knl = lp.split_iname(knl, "i", 16, inner_tag="l.0")
    knl = lp.split_reduction_outward(knl, "i_inner")
    a = rng.random(75)
    return knl(queue, a=a)[1][0], [a @ a]


def largest_and_where(queue, rng):
    knl = lp.make_kernel(
        "{[r,i]: 0<=r<rows and 0<=i<n}", "peak[r], place[r] = argmax(i, abs(a[r,i]), i)"
    )
    a = rng.integers(-3, 4, (5, 9)).astype(np.float64)
    # Of equal values, loopy takes the last.
    return knl(queue, a=a)[1], (abs(a).max(1), 8 - abs(a)[:, ::-1].argmax(1))


def smallest_into_temporaries(queue, rng):
    knl = lp.make_kernel(
        "{[i]: 0<=i<n}", "<> least, <> place = argmin(i, a[i], i)\nout = least + place"
    )
    a = rng.random(9)
    return knl(queue, a=a)[1][0], a.min() + a.argmin()


def prefix_sums(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=i<n and 0<=j<=i}", "out[i] = sum(j, a[j])", assumptions="n>=1")
    knl = lp.realize_reduction(lp.add_dtypes(knl, {"a": np.int32}), force_scan=True)
    a = rng.integers(0, 9, 11, np.int32)
    return knl(queue, a=a)[1][0], a.cumsum()


def prefix_sums_in_a_work_group(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=i<12 and 0<=j<=i}", "out[i] = sum(j, a[j])")
    knl = lp.add_dtypes(lp.tag_inames(knl, {"i": "l.0"}), {"a": np.int32})
    a = rng.integers(0, 9, 12, np.int32)
    return lp.realize_reduction(knl, force_scan=True)(queue, a=a)[1][0], a.cumsum()


def segmented_sums(queue, rng):
    knl = lp.make_kernel(
        "{[i,j]: 0<=i<n and 0<=j<=i}",
        "out[i], <> seen = reduce(segmented(sum), j, a[j], heads[j])",
        [lp.GlobalArg("a,heads", np.int32, shape=("n",)), "..."],
    )
    a, heads = np.arange(1, 8, dtype=np.int32), np.int32([1, 0, 0, 1, 1, 0, 0])
    return knl(queue, a=a, heads=heads)[1][0], [1, 3, 6, 4, 5, 11, 18]


def softmax_of_rows(queue, rng):
    knl = lp.make_kernel(
        "{[r,i,j,k]: 0<=r<rows and 0<=i,j,k<n}",
        """
        p[r,k] = exp(a[r,k] - top)/total
        <> total = sum(j, exp(a[r,j] - top))
        <> top = max(i, a[r,i])
        """,
    )
    a = rng.random((4, 6))
    return lp.tag_inames(knl, "r:g.0")(queue, a=a)[1][0], np.exp(a) / np.exp(a).sum(
        1, keepdims=True
    )


def nested_over_a_triangle(queue, rng):
    knl = lp.make_kernel(["{[i]: 0<=i<n}", "{[j]: 0<=j<=i}"], "s = sum(i, x[i]*sum(j, a[i,j]))")
    a, x = rng.random((5, 5)), rng.random(5)
    return knl(queue, a=a, x=x)[1][0], x @ np.tril(a).sum(1)
