"""Odd domains, and reshaping loops."""

import numpy as np

import xfbench.loopy as lp


def every_third_element(queue, rng):
    knl = lp.make_kernel(
        "{[i]: 0<=i<n and (exists l: i = 3*l + 1)}",
        "a[i] = -a[i]",
        [lp.GlobalArg("a", shape="n"), ...],
    )
    a = np.arange(14, dtype=np.int32)
    _, (found,) = lp.split_iname(knl, "i", 4, outer_tag="g.0", inner_tag="l.0")(queue, a=a.copy())
    return found, np.where(a % 3 == 1, -a, a)


def tiled_triangle(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=j<=i<n}", "a[i,j] = a[i,j] + 1")
    knl = lp.split_iname(lp.split_iname(knl, "i", 4), "j", 4)
    knl = lp.prioritize_loops(knl, "i_outer,j_outer,i_inner,j_inner")
    return knl(queue, a=np.zeros((10, 10), np.int32))[1][0], np.tri(10)


def band_with_negative_offsets(queue, rng):
    knl = lp.make_kernel(
        "{[i,d]: 0<=i<n and -2<=d<=2 and 0<=i+d<n}",
        "y[i] = sum(d, band[i,d+2]*x[i+d])",
        [lp.GlobalArg("band", shape="n,5"), lp.GlobalArg("x,y", shape="n"), ...],
    )
    band, x = rng.random((8, 5)), rng.random(8)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 2), 5)
    return knl(queue, band=band, x=x)[1][0], (band * windows).sum(1)


def half_of_an_odd_length(queue, rng):
    knl = lp.make_kernel(
        "{[i]: 0<=i<n/2}",
        """
        <> left = a[i]  {id=keep}
        a[i] = a[n-1-i]  {id=move, dep=keep}
        a[n-1-i] = left + 100  {dep=move}
        """,
        [lp.GlobalArg("a", shape="n"), ...],
    )
    return knl(queue, a=np.arange(5, dtype=np.int32))[1][0], [4, 3, 2, 101, 100]


def negative_division(queue, rng):
    knl = lp.make_kernel("{[i]: -5<=i<3}", ["q[i+5] = i // 3", "r[i+5] = i % 3"])
    i = np.arange(-5, 3)
    return lp.split_iname(knl, "i", 4)(queue, out_host=True)[1], (i // 3, i % 3)


def joined_and_split_again(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=i<5 and 0<=j<6}", "b[i,j] = a[j,i] + i")
    knl = lp.join_inames(knl, ["i", "j"], "flat")
    knl = lp.split_iname(knl, "flat", 8, outer_tag="g.0", inner_tag="l.0")
    a = rng.integers(0, 9, (6, 5), np.int32)
    return knl(queue, a=a)[1][0], a.T + np.arange(5)[:, None]


def fused_by_renaming(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=i,j<12}", ["<> t[i] = a[i] + 1", "out[j] = 2*t[j]"])
    knl = lp.remove_unused_inames(lp.rename_iname(knl, "j", "i", existing_ok=True))
    a = rng.random(12)
    return knl(queue, a=a)[1][0], 2 * (a + 1)


def duplicated_in_the_text(queue, rng):
    knl = lp.make_kernel(
        "{[i,j]: 0<=i,j<n}",
        """
        out[j,i] = a[i,j]  {id=turn}
        out[i,j] = 2*out[i,j]  {dep=turn, dup=i:j}
        """,
    )
    a = rng.random((5, 5))
    return knl(queue, a=a, out=np.zeros((5, 5)))[1][0], 2 * a.T


def dependency_added_later(queue, rng):
    knl = lp.make_kernel(
        "{[i]: 0<=i<n}", ["out[i] = 3*out[i]  {id=scale}", "out[i] = a[i]  {id=copy}"]
    )
    knl = lp.add_dependency(knl, "id:scale", "id:copy")
    a = rng.random(6)
    return knl(queue, a=a, out=np.zeros(6))[1][0], 3 * a


def fused_kernels(queue, rng):
    fill = lp.make_kernel("{[i]: 0<=i<n}", "b[i] = a[i] + 1", [lp.GlobalArg("b", shape="n"), ...])
    use = lp.make_kernel("{[i]: 0<=i<n}", "c[i] = b[i]*b[i]", [lp.GlobalArg("c", shape="n"), ...])
    knl = lp.fuse_kernels([fill, use], data_flow=[("b", 0, 1)])
    a = rng.random(7)
    _, found = lp.set_options(knl, return_dict=True)(queue, a=a, b=np.zeros(7))
    return found["c"], (a + 1) ** 2


def unused_hardware_axes(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=i,j<8}", ["<> scale = 2*s[0]", "out[i,j] = scale*a[i,j]"])
    knl = lp.add_inames_for_unused_hw_axes(lp.tag_inames(knl, "i:g.0, j:l.0"))
    a, s = rng.random((8, 8)), rng.random(1)
    return knl(queue, a=a, s=s)[1][0], 2 * s * a


def renamed_together_and_mapped_by_an_equation(queue, rng):
    knl = lp.make_kernel("{[e,i,j]: 0<=e<5 and 0<=i,j<4}", "y[e,i] = a[e,i]\nz[e,j] = j*a[e,j]")
    knl = lp.affine_map_inames(lp.rename_inames(knl, ["i", "j"], "f"), "f", "d", "d = e + f")
    assert knl.default_entrypoint.all_inames() == {"e", "d"}
    a = rng.random((5, 4))
    results = lp.set_options(knl, return_dict=True)(queue, a=a)[1]
    return (results["y"], results["z"]), (a, a * np.arange(4))
