"""A call of each registered function: its name, and a kernel whose last step it is."""

from functools import cache

import numpy as np

import xfbench as xb
from tests.sharing.kernels import matmul, stencil, tiled_matmul


def _kernel(domain, text):
    return xb.make_kernel(domain, text, dtypes={"a": "float32"})


def _copy():
    return _kernel("{[i,j]: 0<=i<n and 0<=j<8}", "b[i,j] = 2*a[j,i]  {id=copy}")


def _chain(second="j"):
    text = f"<> t[i] = a[i] + 1  {{id=first}}\no[{second}] = 2*t[{second}]  {{id=second}}"
    return _kernel(["{[i]: 0<=i<16}", "{[j]: 0<=j<16}"][: 1 + (second == "j")], text)


def _scalar():
    return _kernel("{[i]: 0<=i<8}", "for i\n<> s = a[i]\no[i] = s*s\nend")


def _beside():
    return _kernel("{[i]: 0<=i<8}", "o[i] = a[i]\np[0] = 1  {id=lone}")


def _sums():
    return _kernel("{[i,x,y]: 0<=i<n and 0<=x,y<4}", "o[i] = sum([x,y], a[i,x]*a[x,y])")


def _hoisted():
    return xb.hoist_invariant_multiplicative_terms_in_sum_reduction(
        xb.split_reduction_inward(_sums(), "y"), "y"
    )


def _fetched():
    k = xb.split_iname(tiled_matmul(), "k", 8)
    return xb.add_prefetch(k, "a", ("i_inner", "k_inner"), default_tag="l.auto")


def _packed():
    k = xb.prioritize_loops(xb.split_iname(matmul(), "j", 4), "j_outer,i,k,j_inner")
    return xb.add_prefetch(k, "b", "j_inner")


def _with_rule():
    return xb.extract_subst(_copy(), "doubled", "2*a[p,q]", ("p", "q"))


@cache
def examples():
    kernels = [
        matmul(),
        xb.make_einsum("ij,j->i", ("a", "x"), dtypes={"a,x": np.float64}),
        xb.from_python("def f(a, x):\n    return a @ x\n", np.ones((2, 3)), np.ones(3)),
        xb.from_c("void f(int n, float a[n]) { for (int i = 0; i < n; i++) a[i] *= 2; }"),
        xb.from_opencl("__kernel void f(__global float *a) { a[get_global_id(0)] *= 2; }", 16, 4),
        xb.add_barrier(_chain(), "id:first", "id:second"),
        xb.add_dependency(_chain(), "id:second", "id:first"),
        xb.add_dtypes(xb.make_kernel("{[i]: 0<=i<n}", "b[i] = a[i]"), {"a": np.dtype("int16")}),
        xb.add_inames_for_unused_hw_axes(xb.tag_inames(_copy(), "j:l.0")),
        xb.add_inames_to_insn(_beside(), frozenset("i"), "id:lone"),
        xb.add_padding(_copy(), "b", 0, 64),
        _fetched(),
        xb.assignment_to_subst(_scalar(), "s"),
        xb.assume(_copy(), "n mod 4 = 0"),
        xb.buffer_array(_copy(), "b", ["j"], init_expression="0", default_tag=None),
        xb.chunk_iname(_copy(), "j", np.int64(3)),
        xb.compute_at(xb.split_iname(_chain(), "j", 4), "t", "j_outer"),
        xb.cut_loop(_copy(), "j", "i"),
        xb.distribute(_chain("i"), "i"),
        xb.double_buffer(_fetched(), "a_fetch"),
        xb.duplicate_inames(_chain("i"), "i", "id:second"),
        xb.expand_subst(_with_rule()),
        xb.extract_multiplicative_terms_in_sum_reduction_as_subst(
            _hoisted(), None, "row", "x", terms_filter=lambda term: "sum" in str(term)
        ),
        _with_rule(),
        xb.fetch_ahead(xb.realize_reduction(_fetched()), "a_fetch"),
        xb.fix_parameters(_copy(), n=12),
        xb.fuse_kernels([_scalar(), _kernel("{[i]: 0<=i<8}", "p[i] = a[i]")]),
        xb.fuse_loops(_chain(), "i", "j"),
        xb.fuse_reductions(
            _kernel("{[i]: 0<=i<n}", "<> m = max(i, a[i])\ns = sum(i, exp(a[i] - m))"), "i"
        ),
        xb.fuse_rows(_sums(), "i", items=4),
        _hoisted(),
        xb.interchange(_copy(), "i", "j"),
        xb.join_inames(_copy(), ("i", "j"), "f"),
        xb.make_atomic(_kernel("{[i]: 0<=i<n}", "o[0] += a[i]")),
        xb.make_reduction_inames_unique(_kernel("{[i]: 0<=i<n}", "o[0] = sum(i,a[i])*max(i,a[i])")),
        xb.map_domain(_copy(), "{[i,j] -> [p,q]: p = i + j and q = j}"),
        xb.pad_array(_fetched(), "a_fetch"),
        xb.parallelize_reduction(_kernel("{[i]: 0<=i<n}", "o[0] = sum(i, a[i])"), "i", 4, 2),
        xb.peel(_copy(), "j", first=1),
        xb.precompute(_with_rule(), "doubled", {"j"}),
        xb.prioritize_loops(_copy(), ("j", "i")),
        xb.privatize_temporaries_with_inames(_scalar(), {"i"}),
        xb.unprivatize_temporaries_with_inames(_chain("i"), "i"),
        xb.concatenate_arrays(
            _kernel("{[i]: 0<=i<4}", "<> s[i] = a[i]\n<> t[i] = s[i]\no[i] = t[i]"), "s,t"
        ),
        xb.collect_common_factors_on_increment(
            _kernel("{[i]: 0<=i<4}", "<> s = 0\ns += a[0]*a[i]\no[0] = s"), "s"
        ),
        xb.rename_argument(_copy(), "a", "given"),
        xb.remove_instructions(_beside(), "lone"),
        xb.to_batched(_scalar(), "batches", "a,o"),
        xb.realize_reduction(matmul()),
        xb.reduction_arg_to_subst_rule(matmul(), "k"),
        xb.remove_unused_inames(_copy()),
        xb.rename_iname(_copy(), "i", "λ"),
        xb.reschedule(_chain(), ["first: i", "second: i = j + 1"]),
        xb.reverse(_copy(), "i"),
        xb.round_up_tiles(_packed(), "j_inner"),
        xb.set_temporary_address_space(_scalar(), "s", "local"),
        xb.shift(_copy(), "i", "n - 1"),
        xb.shrink_temporary(_chain("i"), "t"),
        xb.skew(stencil(), "i", "t"),
        xb.use_sub_groups(xb.split_iname(matmul(), "k", 4, inner_tag="l.0"), 2),
        xb.swizzle_array(_fetched(), "a_fetch"),
        xb.split_array_axis(_copy(), "b", 1, 4),
        xb.split_array_dim(_copy(), ("b", 1), 4),
        xb.split_iname(_copy(), "i", 4, slabs=(0, 1)),
        xb.split_reduction_inward(_sums(), "y"),
        xb.split_reduction_outward(_sums(), "y"),
        xb.tag_array_axes(_copy(), "b", "f,f"),
        xb.tag_inames(_copy(), [("i", "g.0"), ("j", "unr")]),
        xb.tensorize(_kernel("{[i,j,k]: 0<=i,j,k<n}", "c[i,j] = sum(k, a[i,k]*b[k,j])"), "i,j,k"),
        xb.tile(_copy(), {"j": 4, "i": 2}),
        xb.tile_time(xb.gallery.get("jacobi-1d").kernel, "t", 2, 8, group=4),
        xb.unroll_and_jam(_copy(), "i", 2),
        xb.untag_inames(tiled_matmul(), "i_outer"),
        xb.update_to_reduction(_kernel("{[i]: 0<=i<n}", "o[0] += a[i]"), "i"),
        xb.use_constant_memory(_scalar(), "a"),
    ]
    return {kernel.step.name: kernel for kernel in kernels}
