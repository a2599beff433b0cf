"""Discontinuous Galerkin, spectral and finite elements."""

import numpy as np
from xfbench.loopy.transform.precompute import precompute

import xfbench.loopy as lp
from xfbench.loopy.symbolic import get_dependencies

VOLUME = """
    <> du_dr = simul_reduce(sum, m, Dr[p,m]*u[e,m])
    <> du_ds = simul_reduce(sum, m, Ds[p,m]*u[e,m])
    grad_x[e,p] = rx[e]*du_dr + sx[e]*du_ds
"""


def _volume(queue, rng, schedule):
    knl = lp.make_kernel(
        "{[e,p,m]: 0<=e<K and 0<=p,m<Np}", VOLUME, assumptions="K>=1", name="volume"
    )
    knl = schedule(lp.fix_parameters(knl, Np=6))
    (Dr, Ds), u, (rx, sx) = rng.random((2, 6, 6)), rng.random((11, 6)), rng.random((2, 11))
    _, (found,) = knl(queue, Dr=Dr, Ds=Ds, u=u, rx=rx, sx=sx)
    return found, rx[:, None] * (u @ Dr.T) + sx[:, None] * (u @ Ds.T)


def dg_volume_one_element_a_group(queue, rng):
    return _volume(queue, rng, lambda knl: lp.tag_inames(knl, {"e": "g.0", "p": "l.0"}))


def dg_volume_with_matrices_in_local_memory(queue, rng):
    def schedule(knl):
        knl = lp.split_iname(
            lp.tag_inames(knl, {"p": "l.0"}), "e", 3, outer_tag="g.0", inner_tag="l.1"
        )
        for name in ("Dr", "Ds"):
            knl = lp.add_prefetch(
                knl, f"{name}[:,:]", fetch_outer_inames="e_outer", default_tag="l.auto"
            )
        return knl

    return _volume(queue, rng, schedule)


def dg_volume_with_fields_in_local_memory(queue, rng):
    def schedule(knl):
        knl = lp.split_iname(
            lp.tag_inames(knl, {"p": "l.0"}), "e", 3, outer_tag="g.0", inner_tag="l.1"
        )
        return lp.add_prefetch(knl, "u[e,:]", ["e_inner"], default_tag="l.auto")

    return _volume(queue, rng, schedule)


def dg_surface_gather(queue, rng):
    knl = lp.make_kernel(
        "{[e,p,f]: 0<=e<K and 0<=p<4 and 0<=f<3}",
        """
        <> jump = u[inner[e,f]] - u[outer[e,f]]  {inames=e:p:f}
        rhs[e,p] = sum(f, lift[p,f]*jump)
        """,
        [
            lp.GlobalArg("u", np.float32, shape=None),
            lp.GlobalArg("inner,outer", np.int32, shape="K,3"),
            ...,
        ],
    )
    knl = lp.tag_inames(knl, {"e": "g.0"})
    u, lift = rng.random(20, np.float32), rng.random((4, 3), np.float32)
    inner, outer = rng.integers(0, 20, (2, 5, 3), np.int32)
    _, (rhs,) = knl(queue, u=u, lift=lift, inner=inner, outer=outer)
    return rhs, (u[inner] - u[outer]) @ lift.T


def dg_divergence_with_hoisting(queue, rng):
    t_unit = lp.make_kernel(
        "{[e,i,x,r,j]: 0<=x,r<3 and 0<=i,j<10 and 0<=e<Nel}",
        """
        J_at(_0, _1, _2) := J[_0, _1, _2]
        D_at(_0, _1, _2) := D[_0, _1, _2]
        out[e,i] = sum([x,r,j], J_at(x,r,e)*D_at(r,i,j)*u[x,e,j])
        """,
        [lp.GlobalArg("J,D,u", np.float64, shape=lp.auto), ...],
    )
    knl = lp.split_reduction_inward(t_unit.default_entrypoint, "x")
    knl = lp.hoist_invariant_multiplicative_terms_in_sum_reduction(knl, reduction_inames="x")
    rule = knl.get_var_name_generator()("Ju")
    knl = lp.extract_multiplicative_terms_in_sum_reduction_as_subst(
        knl,
        within=None,
        subst_name=rule,
        arguments=("r", "j", "e"),
        terms_filter=lambda term: get_dependencies(term) & knl.all_inames() <= {"e", "j", "r"},
    )
    t_unit = lp.split_iname(t_unit.with_kernel(knl), "j", 4, outer_iname="j_tile")
    t_unit = lp.split_iname(t_unit, "e", 3, outer_tag="g.0", inner_tag="l.1")
    t_unit = lp.split_iname(t_unit, "i", 5, outer_iname="i_tile")
    t_unit = precompute(
        t_unit,
        rule,
        sweep_inames=["r", "j_inner", "e_inner"],
        precompute_inames=["r_in", "j_in", "e_in"],
        precompute_outer_inames=frozenset({"e_outer", "j_tile"}),
        temporary_address_space=lp.AddressSpace.LOCAL,
        default_tag=None,
    )
    t_unit = lp.split_iname(lp.tag_inames(t_unit, {"e_in": "l.1"}), "j_in", 2, inner_tag="l.0")
    t_unit = lp.split_iname(t_unit, "i_inner", 2, inner_tag="l.0")
    (store,) = (
        insn.id
        for insn in t_unit.default_entrypoint.instructions
        if "out" in insn.assignee_var_names()
    )
    t_unit = lp.realize_reduction(t_unit, insn_id_filter=store)
    acc, loops = "acc_r_j_tile_j_inner", ["i_tile", "i_inner_outer"]
    t_unit = lp.privatize_temporaries_with_inames(t_unit, frozenset(loops), only_var_names={acc})
    t_unit = lp.duplicate_inames(t_unit, loops, within=f"writes:{acc} and not reads:{acc}")
    t_unit = lp.duplicate_inames(t_unit, loops, within=f"reads:{acc} and not writes:{acc}")
    J, D, u = rng.random((3, 3, 7)), rng.random((3, 10, 10)), rng.random((3, 7, 10))
    return t_unit(queue, J=J, D=D, u=u)[1][0], np.einsum("xre,rij,xej->ei", J, D, u)


def spectral_laplacian(queue, rng):
    knl = lp.make_kernel(
        "{[e,i,j,m,o,p]: 0<=i,j,m,o,p<4 and 0<=e<K}",
        [
            "ur(a,b) := simul_reduce(sum, o, D[a,o]*u[e,o,b])",
            "us(c,d) := simul_reduce(sum, p, D[d,p]*u[e,c,p])",
            "lap[e,i,j] = sum(m, D[m,i]*G[0,e,m,j]*ur(m,j) + D[m,j]*G[1,e,i,m]*us(i,m))",
        ],
        [
            lp.GlobalArg("u,lap", np.float64, shape=("K", 4, 4)),
            lp.GlobalArg("D,G", np.float64, shape=lp.auto),
            lp.ValueArg("K", np.int32),
        ],
        assumptions="K>=1",
    )
    knl = lp.precompute(knl, "ur", ["m", "j"], default_tag="l.auto", precompute_outer_inames="e")
    knl = lp.precompute(knl, "us", ["i", "m"], default_tag="l.auto", precompute_outer_inames="e")
    knl = lp.make_reduction_inames_unique(lp.tag_inames(knl, {"e": "g.0", "i": "l.0", "j": "l.1"}))
    D, G, u = rng.random((4, 4)), rng.random((2, 3, 4, 4)), rng.random((3, 4, 4))
    return knl(queue, D=D, G=G, u=u)[1][0], D.T @ (G[0] * (D @ u)) + (G[1] * (u @ D.T)) @ D


def tensor_product_interpolation(queue, rng):
    knl = lp.make_kernel(
        "{[e,a,j,i,b,c,d]: 0<=e<K and 0<=a,b,c<5 and 0<=i,j,d<3}",
        """
        <> mid[a,j] = sum(i, B[a,i]*u[e,i,j])  {id=first}
        v[e,b,c] = sum(d, B[c,d]*mid[b,d])  {dep=first}
        """,
    )
    knl = lp.tag_inames(knl, "e:g.0, a:l.0, b:l.0, j:l.1, c:l.1")
    B, u = rng.random((5, 3)), rng.random((4, 3, 3))
    return knl(queue, B=B, u=u)[1][0], B @ u @ B.T


def stiffness_matrices(queue, rng):
    knl = lp.make_kernel(
        "{[cell,i,j,q,x]: 0<=cell<cells and 0<=i,j<3 and 0<=q<4 and 0<=x<2}",
        """
        dpsi(f, point, axis) := scale[cell,axis]*basis[f,point,axis]
        A[cell,i,j] = sum(q, w[q]*sum(x, dpsi(i,q,x)*dpsi(j,q,x)))
        """,
    )
    knl = lp.split_iname(knl, "cell", 4, outer_tag="g.0", inner_tag="l.0")
    knl = lp.prioritize_loops(lp.expand_subst(knl), "j,i")
    scale, basis, w = rng.random((6, 2)), rng.random((3, 4, 2)), rng.random(4)
    _, (A,) = knl(queue, scale=scale, basis=basis, w=w)
    return A, np.einsum("q,cx,iqx,jqx->cij", w, scale**2, basis, basis)


def assembly_with_atomics(queue, rng):
    knl = lp.make_kernel(
        "{[e,p]: 0<=e<K and 0<=p<3}",
        "total[nodes[e,p]] = total[nodes[e,p]] + part[e,p]  {atomic}",
        [
            lp.GlobalArg("total", np.int32, shape="size", for_atomic=True),
            lp.ValueArg("size", np.int32),
            ...,
        ],
    )
    knl = lp.split_iname(knl, "e", 4, outer_tag="g.0", inner_tag="l.0")
    nodes, part = rng.integers(0, 8, (2, 10, 3), np.int32)
    _, (total,) = knl(queue, nodes=nodes, part=part, total=np.zeros(8, np.int32))
    return total, np.bincount(nodes.ravel(), part.ravel(), 8)
