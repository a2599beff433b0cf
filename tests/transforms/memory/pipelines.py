"""Kernels whose tiles come through a pipeline."""

import xfbench as xb
from tests.judging import kernel


def matvec(dtype="float32", lanes=1, items=4, **pipeline):
    """A group's work items share each tile of `x`."""
    k = kernel("{[i,j]: 0<=i<n and 0<=j<m}", "o[i] = sum(j, a[i,j]*x[j])", dtype)
    k = xb.split_iname(k, "i", items, outer_tag="g.0", inner_tag="l.0")
    k = xb.split_iname(k, "j", items * lanes)
    k = xb.add_prefetch(k, "x", "j_inner", default_tag=None, temporary_address_space="local")
    k = xb.split_iname(k, "x_dim_0", lanes, outer_tag="l.0", inner_tag="vec" if lanes > 1 else None)
    return xb.double_buffer(k, "x_fetch", **{"asynchronous": True, **pipeline})


def tiled_matmul(dtype="float32", side=8, lanes=4):
    k = kernel("{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<p}", "c[i,j] = sum(k, a[i,k]*b[k,j])", dtype)
    k = xb.split_iname(k, "i", side, outer_tag="g.1", inner_tag="l.1")
    k = xb.split_iname(k, "j", side, outer_tag="g.0", inner_tag="l.0")
    k = xb.split_iname(k, "k", side)
    for name, sweep in (("a", "i_inner,k_inner"), ("b", "k_inner,j_inner")):
        k = xb.add_prefetch(k, name, sweep, default_tag=None, temporary_address_space="local")
        k = xb.split_iname(k, f"{name}_dim_1", lanes, outer_tag="l.0", inner_tag="vec")
        k = xb.tag_inames(k, {f"{name}_dim_0": "l.1"})
    return k


def matmul(dtype="float32", side=8, lanes=4, buffers=3):
    k = xb.swizzle_array(tiled_matmul(dtype, side, lanes), "a_fetch")
    return xb.double_buffer(k, "a_fetch,b_fetch", buffers=buffers, asynchronous=True)


def padded(dtype="float32", lanes=4, items=4, buffers=3):
    """The text itself fills the last tile with zeros."""
    tile = items * lanes
    k = kernel(
        f"{{[g,s,p,q,i]: 0<=g<n and 0<=s and {tile}*s<m and 0<=p,q<{tile} and 0<=i<{items}}}",
        f"""
        for g, s
          <> t[p] = x[g, {tile}*s + p] if {tile}*s + p < m else 0
          o[g,s,i] = sum(q, (q + i)*t[q])
        end
        """,
        dtype,
        shapes={"x": "n,m"},
        dtypes={"t": dtype},
    )
    k = xb.split_iname(k, "p", lanes, outer_tag="l.0", inner_tag="vec" if lanes > 1 else None)
    k = xb.set_temporary_address_space(xb.tag_inames(k, "g:g.0, i:l.0"), "t", "local")
    return xb.double_buffer(k, "t", buffers=buffers, asynchronous=True)
