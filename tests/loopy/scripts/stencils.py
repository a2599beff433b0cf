"""Stencils, hand-written tiles and barriers."""

import islpy as isl
import numpy as np

import xfbench.loopy as lp


def five_points_through_a_tile(queue, rng):
    knl = lp.make_kernel(
        "{[i,j]: 0<=i,j<n}",
        [
            "at(ii, jj) := a[ii+1, jj+1]",
            "z[i,j] = at(i-1,j) + at(i+1,j) + at(i,j-1) + at(i,j+1) - 4*at(i,j)",
        ],
    )
    knl = lp.split_iname(knl, "i", 4, outer_tag="g.1", inner_tag="l.1")
    knl = lp.split_iname(knl, "j", 4, outer_tag="g.0", inner_tag="l.0")
    knl = lp.add_prefetch(
        knl, "a", ["i_inner", "j_inner"], fetch_bounding_box=True, default_tag="l.auto"
    )
    a = rng.random((12, 12))
    expected = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] - 4 * a[1:-1, 1:-1]
    return knl(queue, a=a)[1][0], expected


def flux_computed_once(queue, rng):
    knl = lp.make_kernel("{[i]: 0<=i<n}", "out[i] = u[i+1]**2/2 - u[i]**2/2")
    knl = lp.add_dtypes(knl, {"u": np.float64})
    knl = lp.extract_subst(knl, "flux", "u[j]**2/2", parameters="j")
    knl = lp.split_iname(knl, "i", 8, outer_tag="g.0", inner_tag="l.0")
    knl = lp.precompute(knl, "flux", "i_inner", fetch_bounding_box=True, default_tag="l.auto")
    u = rng.random(20)
    return knl(queue, u=u)[1][0], np.diff(u**2 / 2)


def convolution(queue, rng):
    knl = lp.make_kernel(
        "{[x,y,p,q]: 0<=x<w and 0<=y<h and -r<=p,q<=r}",
        "out[x,y] = sum((p,q), image[x+r-p, y+r-q]*mask[r+p, r+q])",
        fixed_parameters={"r": 1},
    )
    knl = lp.split_iname(knl, "x", 4, outer_tag="g.0", inner_tag="l.0")
    knl = lp.add_prefetch(knl, "mask[:,:]", fetch_outer_inames="x_outer", default_tag="l.auto")
    image, mask = rng.random((9, 7)), rng.random((3, 3))
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3))
    return knl(queue, image=image, mask=mask)[1][0], (windows * mask[::-1, ::-1]).sum((2, 3))


def periodic_differences(queue, rng):
    knl = lp.make_kernel(
        "{[i]: 0<=i<n}",
        "d[i] = u[(i+1) % n] - u[(i-1) % n]",
        [lp.GlobalArg("u,d", shape="n"), ...],
    )
    u = rng.integers(0, 99, 11, np.int32)
    _, (d,) = lp.chunk_iname(knl, "i", 3, outer_tag="g.0")(queue, u=u)
    return d, np.roll(u, -1) - np.roll(u, 1)


def boundaries_by_branches(queue, rng):
    knl = lp.make_kernel(
        "{[i]: 0<=i<n}",
        """
        for i
            if i == 0
                v[i] = u[i+1] - u[i]  {id=left}
            elif i == n-1
                v[i] = u[i] - u[i-1]  {id=right, dep=left}
            else
                v[i] = (u[i+1] - u[i-1])/2  {dep=right}
            end
        end
        """,
        [lp.GlobalArg("u,v", np.float64, shape=("n",)), ...],
        assumptions="n>=2",
    )
    u = rng.random(9)
    return lp.split_iname(knl, "i", 4, inner_tag="l.0", outer_tag="g.0")(queue, u=u)[1][
        0
    ], np.gradient(u)


def jacobi_sweeps_in_sequence(queue, rng):
    knl = lp.make_kernel(
        "{[t,i,j]: 0<=t<steps and 1<=i,j<15}",
        """
        for t
            <> new[i-1] = (u[i-1] + u[i+1])/2
            u[j] = new[j-1]
        end
        """,
        seq_dependencies=True,
    )
    u = rng.random(16)
    expected = u.copy()
    for _ in range(3):
        expected[1:-1] = (expected[:-2] + expected[2:]) / 2
    return knl(queue, u=u, steps=3)[1][0], expected


def hand_written_tile(queue, rng):
    knl = lp.make_kernel(
        "{[block,lane,k]: 0<=block<blocks and 0<=lane,k<8}",
        """
        <> mine = a[8*block + lane]
        <> tile[lane] = mine
        out[8*block + lane] = mine/sum(k, tile[k]) + tile[7 - lane]
        """,
    )
    knl = lp.tag_inames(knl, {"block": "g.0", "lane": "l.0"})
    a = rng.random((3, 8))
    return knl(queue, a=a.ravel(), blocks=3)[1][0], (
        a / a.sum(1, keepdims=True) + a[:, ::-1]
    ).ravel()


def hand_written_matmul(queue, rng):
    knl = lp.make_kernel(
        "{[bi,bj,i,j,bk,k]: 0<=bi,bj,bk<2 and 0<=i,j,k<4}",
        """
        for bi, bj, i, j
            <float64> acc = 0  {id=zero}
            for bk
                ta[i,j] = a[4*bi + i, 4*bk + j]  {id=load_a}
                tb[i,j] = b[4*bk + i, 4*bj + j]  {id=load_b}
                for k
                    acc = acc + ta[i,k]*tb[k,j]  {id=add, dep=zero:load_*}
                end
            end
            c[4*bi + i, 4*bj + j] = acc  {dep=add}
        end
        """,
        [
            lp.TemporaryVariable(name, np.float64, (4, 4), lp.AddressSpace.LOCAL)
            for name in ("ta", "tb")
        ]
        + [...],
    )
    knl = lp.tag_inames(knl, "bi:g.1, bj:g.0, i:l.1, j:l.0")
    a, b = rng.random((2, 8, 8))
    return knl(queue, a=a, b=b)[1][0], a @ b


def rotation_around_a_local_barrier(queue, rng):
    knl = lp.make_kernel(
        "{[t,i]: 0<=t<3 and 0<=i<8}",
        """
        for i
            <> ring[i] = a[i]  {id=fill}
            for t
                <> held = ring[(i+1) % 8]  {id=take, dep=fill}
                ... lbarrier  {id=wait, dep=take}
                ring[i] = held  {id=put, dep=wait}
            end
            out[i] = ring[i]  {dep=put}
        end
        """,
    )
    a = rng.random(8)
    return lp.tag_inames(knl, "i:l.0")(queue, a=a)[1][0], np.roll(a, -3)


def rotation_around_a_global_barrier(queue, rng):
    knl = lp.make_kernel(
        "[n] -> {[i]: 0<=i<n}",
        """
        for i
            <> held = ring[i]  {id=take, dep=*}
            ... gbarrier  {id=wait, dep=*take}
            ring[(i+1) % n] = held  {dep=*wait}
        end
        """,
        [lp.GlobalArg("ring", np.int32, shape=("n",)), "..."],
        assumptions="n mod 4 = 0",
    )
    knl = lp.split_iname(knl, "i", 4, outer_tag="g.0", inner_tag="l.0")
    knl = lp.preprocess_kernel(knl)
    tables = knl.callables_table
    knl = knl.with_kernel(lp.get_one_linearized_kernel(knl["loopy_kernel"], tables))
    knl = lp.save_and_reload_temporaries(knl)
    knl = knl.with_kernel(lp.get_one_linearized_kernel(knl["loopy_kernel"], tables))
    ring = np.arange(12, dtype=np.int32)
    return knl(queue, ring=ring.copy())[1][0], np.roll(ring, 1)


def two_launches_by_add_barrier(queue, rng):
    knl = lp.make_kernel(
        "{[i,j]: 0<=i,j<n}",
        ["b[i] = 2*a[i]  {id=double}", "c[j] = b[n-1-j]  {id=mirror}"],
        [lp.GlobalArg("b", shape=lp.auto, is_input=False), ...],
    )
    knl = lp.add_barrier(knl, "id:double", "id:mirror")
    for loop in "ij":
        knl = lp.split_iname(knl, loop, 4, outer_tag="g.0", inner_tag="l.0")
    a = rng.random(10)
    return knl(queue, a=a)[1], (2 * a, 2 * a[::-1])


def skewed_by_a_map(queue, rng):
    knl = lp.make_kernel(
        "{[t,i]: 1<=t<6 and 1<=i<7}",
        "u[t,i] = u[t-1,i+1] + u[t,i-1]",
        [lp.GlobalArg("u", shape=(6, 8))],
    )
    knl = lp.map_domain(knl, isl.BasicMap("{[t,i] -> [tt,wave]: tt = t and wave = i + 2t}"))
    knl = lp.prioritize_loops(knl, "wave,tt")
    u = rng.integers(0, 9, (6, 8), np.int32)
    expected = u.copy()
    for t, i in np.ndindex(5, 6):
        expected[t + 1, i + 1] = expected[t, i + 2] + expected[t + 1, i]
    return knl(queue, u=u)[1][0], expected
