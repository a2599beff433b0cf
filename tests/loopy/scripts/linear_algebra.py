"""Dense linear algebra."""

import numpy as np

import xfbench.loopy as lp

MATMUL = "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<ell}", "c[i,j] = sum(k, a[i,k]*b[k,j])"


def axpy_unrolled(queue, rng):
    knl = lp.make_kernel(
        "[n] -> {[i]: 0<=i<n}",
        ["z[i] = alpha*x[i] + y[i]"],
        [
            lp.ValueArg("alpha", np.float32),
            lp.GlobalArg("x,y,z", np.float32, shape="n,"),
            lp.ValueArg("n", np.int32, approximately=1000),
        ],
        name="axpy",
        assumptions="n>=1",
        lang_version=(2018, 2),
    )
    knl = lp.split_iname(knl, "i", 64, outer_tag="g.0", slabs=(0, 1))
    knl = lp.split_iname(knl, "i_inner", 16, outer_tag="unr", inner_tag="l.0")
    x, y = rng.random((2, 150), np.float32)
    _, (z,) = knl(queue, alpha=2.5, x=x, y=y)
    return z, 2.5 * x + y


def matmul_with_late_types(queue, rng):
    knl = lp.tag_inames(lp.make_kernel(*MATMUL), {"i": "g.0", "j": "g.1"})
    a, b = rng.integers(-9, 9, (5, 7), np.int32), rng.integers(-9, 9, (7, 3), np.int32)
    (whole,), (halves,) = knl(queue, a=a, b=b)[1], knl(queue, a=a / 2, b=b)[1]
    return (whole, halves), (a @ b, a / 2 @ b)


def matmul_through_local_memory(queue, rng):
    knl = lp.add_and_infer_dtypes(lp.make_kernel(*MATMUL), {"a,b": np.float32})
    knl = lp.split_iname(knl, "i", 8, outer_tag="g.0", inner_tag="l.1")
    knl = lp.split_iname(knl, "j", 8, outer_tag="g.1", inner_tag="l.0")
    knl = lp.split_iname(knl, "k", 8)
    outer = "i_outer, j_outer, k_outer"
    for name, loops in (("a", ["k_inner", "i_inner"]), ("b", ["j_inner", "k_inner"])):
        knl = lp.add_prefetch(knl, name, loops, fetch_outer_inames=outer, default_tag="l.auto")
    a, b = rng.random((19, 21), np.float32), rng.random((21, 10), np.float32)
    return knl(queue, a=a, b=b)[1][0], a @ b


def matmul_with_ilp(queue, rng):
    knl = lp.fix_parameters(lp.make_kernel(*MATMUL), n=16, m=16, ell=8)
    knl = lp.add_dtypes(knl, {"a": np.float64, "b": np.float64})
    knl = lp.split_iname(knl, "i", 8, outer_tag="g.0")
    knl = lp.split_iname(knl, "i_inner", 2, outer_tag="l.0", inner_tag="ilp")
    knl = lp.split_iname(knl, "j", 8, outer_tag="g.1")
    knl = lp.split_iname(knl, "j_inner", 2, outer_tag="l.1", inner_tag="ilp")
    knl = lp.split_iname(knl, "k", 4)
    knl = lp.add_prefetch(
        knl,
        "a",
        ["k_inner", "i_inner_inner", "i_inner_outer"],
        fetch_outer_inames="i_outer,j_outer,k_outer",
        default_tag="l.auto",
    )
    a, b = rng.random((16, 8)), rng.random((8, 16))
    return knl(queue, a=a, b=b)[1][0], a @ b


def matmul_in_fortran_order(queue, rng):
    knl = lp.make_kernel(
        *MATMUL,
        [
            lp.GlobalArg("a", np.float64, shape="n, ell", order="F"),
            lp.GlobalArg("c", np.float64, shape=("n", "m"), order="F"),
            "...",
        ],
    )
    a, b = np.asfortranarray(rng.random((4, 6))), rng.random((6, 5))
    _, (c,) = knl(queue, a=a, b=b)
    return (c, np.array(c.strides)), (a @ b, np.array([8, 32]))


def transpose_through_a_tile(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=i<n and 0<=j<m}", "b[j,i] = a[i,j]", name="transpose")
    knl = lp.split_iname(knl, "i", 8, outer_tag="g.0", inner_tag="l.0")
    knl = lp.split_iname(knl, "j", 8, outer_tag="g.1", inner_tag="l.1")
    knl = lp.add_prefetch(knl, "a", ["i_inner", "j_inner"], default_tag="l.auto")
    a = rng.random((13, 20), np.float32)
    return knl(queue, a=a)[1][0], a.T


def rank_one_update(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=i,j<n}", "c[i,j] = c[i,j] + x[i]*y[j]")
    knl = lp.split_iname(knl, "i", 4, outer_tag="g.0", inner_tag="l.0")
    knl = lp.split_iname(knl, "j", 4, outer_tag="g.1", inner_tag="l.1")
    for name, loop in (("x", "i_inner"), ("y", "j_inner")):
        knl = lp.add_prefetch(
            knl,
            name,
            [loop],
            fetch_outer_inames="i_outer,j_outer",
            temporary_address_space=lp.AddressSpace.LOCAL,
            default_tag="l.auto",
        )
    c, (x, y) = rng.random((10, 10)), rng.random((2, 10))
    expected = c + np.outer(x, y)
    knl(queue, c=c, x=x, y=y)
    return c, expected


def gemv_with_a_buffer(queue, rng):
    knl = lp.make_kernel(
        "{[i,j]: 0<=i<n and 0<=j<m}", "y[i] = y[i] + a[i,j]*x[j]", assumptions="m>=1"
    )
    knl = lp.buffer_array(knl, "y", [], init_expression="0", store_expression="base + buffer")
    a, x, y = rng.random((6, 5)), rng.random(5), rng.random(6)
    expected = y + a @ x
    return knl(queue, a=a, x=x, y=y)[1][0], expected


def forward_substitution(queue, rng):
    knl = lp.make_kernel(
        ["{[i]: 0<=i<n}", "{[j]: 0<=j<i}"],
        """
        for i
            <> rest = b[i]  {id=start}
            for j
                rest = rest - low[i,j]*x[j]  {id=take, dep=*start}
            end
            x[i] = rest / low[i,i]  {dep=take}
        end
        """,
        [lp.GlobalArg("low", shape="n,n"), lp.GlobalArg("x", shape="n", is_input=False), ...],
    )
    low, b = np.tril(rng.random((7, 7))) + np.eye(7), rng.random(7)
    return knl(queue, low=low, b=b)[1][0], np.linalg.solve(low, b)


def batched_small_products(queue, rng):
    knl = lp.make_kernel(
        "{[e,i,j,k]: 0<=e<count and 0<=i,j,k<3}",
        "c[e,i,j] = sum(k, a[e,i,k]*b[k,j])",
        [lp.ConstantArg("b", np.float32, shape=(3, 3)), ...],
    )
    knl = lp.split_iname(knl, "e", 4, outer_tag="g.0", inner_tag="l.0")
    knl = lp.tag_inames(knl, "i:unr, j:unr, k:unr")
    a, b = rng.random((9, 3, 3), np.float32), rng.random((3, 3), np.float32)
    return knl(queue, a=a, b=b)[1][0], a @ b


def complex_dot_product(queue, rng):
    knl = lp.make_kernel("{[i]: 0<=i<n}", "dot = sum(i, conj(x[i])*y[i]) + 2j")
    x, y = rng.random((2, 9)) + 1j * rng.random((2, 9))
    return knl(queue, x=x, y=y)[1][0], np.vdot(x, y) + 2j


def einsum_with_a_batch_axis(queue, rng):
    knl = lp.make_einsum("bij,bj->bi", ("mats", "vecs"), lang_version=(2018, 2))
    knl = lp.split_iname(knl, "b", 2, outer_tag="g.0", inner_tag="l.0")
    mats, vecs = rng.random((5, 3, 4)), rng.random((5, 4))
    return knl(queue, mats=mats, vecs=vecs)[1][0], np.einsum("bij,bj->bi", mats, vecs)


def sparse_matrix_times_vector(queue, rng):
    knl = lp.make_kernel(
        ["{[i]: 0<=i<rows}", "{[j]: first<=j<last}"],
        """
        for i
            <> first = starts[i]
            <> last = starts[i+1]
            y[i] = sum(j, values[j]*x[columns[j]])
        end
        """,
        [
            lp.GlobalArg("values,x", np.float64, shape=None),
            lp.GlobalArg("columns", np.int32, shape=None),
            ...,
        ],
    )
    knl = lp.split_iname(knl, "i", 4, outer_tag="g.0", inner_tag="l.0")
    dense = rng.random((9, 9)) * (rng.random((9, 9)) < 0.3)
    starts = np.r_[0, np.cumsum((dense != 0).sum(1))].astype(np.int32)
    columns, x = dense.nonzero()[1].astype(np.int32), rng.random(9)
    _, (y,) = knl(queue, starts=starts, values=dense[dense != 0], columns=columns, x=x)
    return y, dense @ x
