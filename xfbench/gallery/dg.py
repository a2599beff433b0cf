"""The divergence of a discontinuous Galerkin method, and a schedule for it written by hand."""

from xfbench.frontend import make_kernel
from xfbench.ir.kernel import Kernel
from xfbench.transforms.loops.renaming import duplicate_inames
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.loops.tagging import tag_inames
from xfbench.transforms.memory.precomputing import precompute
from xfbench.transforms.memory.privatizing import privatize_temporaries_with_inames
from xfbench.transforms.reductions.realize import realize_reduction
from xfbench.transforms.reductions.reshaping import (
    extract_multiplicative_terms_in_sum_reduction_as_subst,
    hoist_invariant_multiplicative_terms_in_sum_reduction,
    split_reduction_inward,
)

NODES = 35

_DIRECT = "out[e,i] = sum([x,r,j], J[x,r,e] * D[r,i,j] * u[x,e,j])  {id=divergence}"
_THROUGH_RULES = """
J_subst(x, r, e) := J[x,r,e]
D_subst(r, i, j) := D[r,i,j]
u_subst(x, e, j) := u[x,e,j]
out[e,i] = sum([x,r,j], J_subst(x,r,e) * D_subst(r,i,j) * u_subst(x,e,j))  {id=divergence}
"""


def dg_divergence(rules: bool = False) -> Kernel:
    """`einsum("xre,rij,xej->ei", J, D, u)` for `Nel` elements, read through `rules` or directly."""
    return make_kernel(
        f"{{[e,i,x,r,j]: 0<=e<Nel and 0<=i,j<{NODES} and 0<=x,r<3}}",
        _THROUGH_RULES if rules else _DIRECT,
        dtypes={"J,D,u": "float64"},
        name="dg_divergence",
    )


def dg_schedule(kernel: Kernel, E: int = 10, W: int = 12, TI: int = 4, TJ: int = 4) -> Kernel:
    """Tile `dg_divergence` through local memory.

    Args:
        E: The number of elements in a work-group.
        W: The number of work items for each element.
        TI: The number of tiles along `i`.
        TJ: The number of tiles along `j`.
    """
    jacobian, derivative = ("J_subst", "D_subst") if kernel.rules else ("J", "D")

    # Summing over x once for each (e, j, r), and not for each i too, saves most of the work.
    k = split_reduction_inward(kernel, "x")
    k = hoist_invariant_multiplicative_terms_in_sum_reduction(k, "x")
    k = extract_multiplicative_terms_in_sum_reduction_as_subst(k, None, "flux", "e,j,r")

    k = split_iname(k, "j", -(-NODES // TJ), outer_iname="j_tile")
    k = split_iname(k, "e", E, outer_tag="g.0", inner_tag="l.1")
    k = precompute(
        k,
        jacobian,
        "x,r",
        precompute_outer_inames="e_outer,e_inner",
        precompute_inames="x_J,r_J",
        temporary_name="J_private",
        temporary_address_space="private",
        default_tag="unr",
    )

    k = split_iname(k, "i", -(-NODES // TI), outer_iname="i_tile")
    k = precompute(
        k,
        derivative,
        "i_inner,r,j_inner",
        precompute_outer_inames="e_outer,i_tile,j_tile",
        precompute_inames="r_D,i_D,j_D",
        temporary_name="D_tile",
        temporary_address_space="local",
    )
    k = split_iname(k, "i_D", E, inner_tag="l.1")
    k = split_iname(k, "j_D", W, inner_tag="l.0")

    k = precompute(
        k,
        "flux",
        "r,j_inner,e_inner",
        precompute_outer_inames="e_outer,j_tile",
        precompute_inames="e_flux,j_flux,r_flux",
        temporary_name="flux_tile",
        temporary_address_space="local",
    )
    k = tag_inames(k, "e_flux:l.1")
    k = split_iname(k, "j_flux", W, inner_tag="l.0")
    k = split_iname(k, "i_inner", W, inner_tag="l.0")

    acc, loops = "acc_r_j_tile_j_inner", "i_tile,i_inner_outer"
    k = realize_reduction(k, insn_id_filter="divergence")
    k = privatize_temporaries_with_inames(k, loops, only_var_names=acc)
    k = duplicate_inames(k, loops, within=f"writes:{acc} and not reads:{acc}")
    return duplicate_inames(k, loops, within=f"reads:{acc} and not writes:{acc}")
