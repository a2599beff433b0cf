"""Kernels as code generators write them: from objects, with callees and functions of their own."""

import numpy as np
import pymbolic.primitives as p
from constantdict import constantdict

import xfbench.loopy as lp


def potential_from_separate_coordinates(queue, rng):
    d, strength = p.Variable("d"), p.Variable("strength")
    square = sum(d[axis] ** 2 for axis in range(3))
    pair = p.If(p.Comparison(square, ">", 0), strength[p.Variable("s")] * square**-0.5, 0)
    knl = lp.make_kernel(
        "{[t,s,axis]: 0<=t<targets and 0<=s<sources and 0<=axis<dim}",
        [
            "for t, s",
            "<> d[axis] = y[axis, t] - x[axis, s]",
            lp.Assignment("pair", pair, temp_var_type=lp.Optional(None)),
            "end",
            "u[t] = scale*simul_reduce(sum, s, pair) {inames=t}",
        ],
        [
            lp.GlobalArg("x", None, shape="dim, sources", dim_tags="sep,C"),
            lp.GlobalArg("y", None, shape="dim, targets"),
            lp.ValueArg("sources,targets", None),
            ...,
        ],
        assumptions="sources >= 1 and targets >= 1",
        fixed_parameters={"dim": 3},
        default_offset=lp.auto,
        lang_version=lp.MOST_RECENT_LANGUAGE_VERSION,
    )
    knl = lp.split_iname(lp.tag_inames(knl, "axis*:unr"), "t", 4, outer_tag="g.0")
    x, y, q = rng.random((3, 5)), rng.random((3, 6)), rng.random(5)
    rows = np.empty(3, object)
    rows[:] = [row.copy() for row in x]
    _, (u,) = knl(queue, x=rows, y=y, strength=q, scale=np.float64(2), sources=5)
    return u, 2 * (q / np.linalg.norm(y[:, :, None] - x[:, None], axis=0)).sum(1)


class _Round(lp.ScalarCallable):
    def with_types(self, arg_id_to_dtype, callables_table):
        types = {**arg_id_to_dtype, -1: arg_id_to_dtype[0]} if arg_id_to_dtype.get(0) else None
        typed = self.copy(name_in_target="round", arg_id_to_dtype=types and constantdict(types))
        return typed, callables_table


def binned_by_a_registered_function(queue, rng):
    bins, where = p.Variable("bins"), p.Variable("where")
    update = lp.Assignment(bins[where], bins[where] + 1, atomicity=(lp.AtomicUpdate("bins"),))
    knl = lp.make_kernel(
        "{[i]: 0<=i<n}",
        ["for i", "<int32> where = round(f[i])", update, "end"],
        [lp.GlobalArg("bins", np.int32, shape=4, for_atomic=True), ...],
        options=lp.Options(return_dict=True, check_dep_resolution=False),
    )
    knl = lp.register_callable(knl, "round", _Round("round"))
    knl = knl.with_kernel(
        knl.default_entrypoint.copy(
            args=[
                a.copy(dtype=np.float32) if a.name == "f" else a for a in knl["loopy_kernel"].args
            ]
        )
    )
    _, out = knl(queue, f=np.float32([0.4, 0.5, 1.5, 2.5, 2.4]), bins=np.zeros(4, np.int32))
    return out["bins"], [1, 1, 2, 1]


def element_matrices_from_a_callee(queue, rng):
    local = lp.make_function(
        "{[a,b,q]: 0<=a,b<2 and 0<=q<3}",
        "K[a,b] = weight*sum(q, B[q,a]*B[q,b])\ntrace = weight*(B[0,0] + B[1,1])",
        [lp.GlobalArg("K,trace,B", shape=lp.auto), lp.ValueArg("weight")],
        name="element",
    )
    knl = lp.make_kernel(
        "{[e,a,b]: 0<=e<n and 0<=a,b<2}",
        "[a,b]: Ks[b,a,e], []: ts[e] = element(Bs[e,:,:], 2*w[e])",
        [lp.GlobalArg("Bs", np.float64, shape="n,3,2"), ...],
    )
    knl = lp.merge([lp.split_iname(knl, "e", 2, outer_tag="g.0"), local])
    shapes, w = rng.random((5, 3, 2)), rng.random(5)
    _, found = knl(queue, Bs=shapes, w=w)
    traces = 2 * w * (shapes[:, 0, 0] + shapes[:, 1, 1])
    return found, [np.einsum("e,eqa,eqb->bae", 2 * w, shapes, shapes), traces]


def wide_sizes_give_wide_results(queue, rng):
    knl = lp.make_kernel("{[i]: n-2<=i<n}", "o[i-n+2] = n*i", [lp.ValueArg("n", np.int64), ...])
    return knl(queue, n=10**6, out_host=True)[1][0], [10**12 - 2 * 10**6, 10**12 - 10**6]
