"""Kernels whose work items trade values within sub-groups."""

import xfbench as xb
from tests.judging import kernel


def row_sums(width=8, size=4, dtype="int32", rows=1, op="sum"):
    k = kernel("{[i,j]: 0<=i<n and 0<=j<m}", f"o[i] = {op}(j, a[i,j])", dtype)
    k = xb.split_iname(k, "i", rows, outer_tag="g.0", inner_tag="l.1")
    return xb.use_sub_groups(xb.split_iname(k, "j", width, inner_tag="l.0"), size)


def total(width=64, size=32, dtype="int64"):
    k = kernel("{[i]: 0<=i<n}", "o[0] = sum(i, a[i]*a[i])", dtype)
    return xb.use_sub_groups(xb.parallelize_reduction(k, "i", width, 3), size)


def softmax(items=64, size=32, **options):
    text = """
    <> top[i] = max(j, x[i,j])
    <> s[p] = sum(q, exp(x[p,q] - top[p]))
    y[u,v] = exp(x[u,v] - top[u])/s[u]
    """
    domains = [f"{{[{i},{j}]: 0<={i}<n and 0<={j}<m}}" for i, j in ("ij", "pq", "uv")]
    k = xb.fuse_rows(kernel(domains, text, "float32"), "i", items, **options)
    return xb.use_sub_groups(k, size)


def traded(read, width=8, size=4, dtype="float64"):
    """Each work item leaves a value in `t`, and then computes `read`."""
    k = kernel(
        [f"{{[g,i,j]: 0<=g<n and 0<=i,j<{width}}}", f"{{[q]: 0<=q<{size}}}"][: 1 + ("q," in read)],
        f"for g\n<> t[i] = 2*a[g,i]\no[g,j] = {read}\nend",
        dtype,
    )
    return xb.use_sub_groups(xb.tag_inames(k, "g:g.0, i:l.0, j:l.0"), size)
