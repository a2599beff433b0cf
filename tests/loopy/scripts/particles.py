"""N-body sums and other pairwise work."""

import numpy as np

import xfbench.loopy as lp

POTENTIAL = """
    axdist(d) := x[i,d] - x[j,d]
    invdist := rsqrt(sum(k, axdist(k)**2))
    pot[i] = sum(j, if(i != j, invdist, 0))
"""


def _potential(queue, rng, schedule):
    arguments = [
        lp.GlobalArg("x", np.float64, shape="N,3"),
        lp.GlobalArg("pot", np.float64, shape="N"),
        ...,
    ]
    knl = lp.make_kernel("{[i,j,k]: 0<=i,j<N and 0<=k<3}", POTENTIAL, arguments, assumptions="N>=1")
    x = rng.random((21, 3))
    distances = np.linalg.norm(x[:, None] - x, axis=2) + np.diag(np.full(21, np.inf))
    return schedule(knl)(queue, x=x)[1][0], (1 / distances).sum(1)


def potential_for_a_cpu(queue, rng):
    def schedule(knl):
        knl = lp.split_iname(lp.expand_subst(knl), "i", 8, outer_tag="g.0", slabs=(0, 1))
        return lp.add_prefetch(knl, "x[i,k]", ["k"], default_tag=None)

    return _potential(queue, rng, schedule)


def potential_for_a_gpu(queue, rng):
    def schedule(knl):
        knl = lp.split_iname(lp.expand_subst(knl), "i", 8, outer_tag="g.0", inner_tag="l.0")
        knl = lp.add_prefetch(
            lp.split_iname(knl, "j", 8),
            "x[j,k]",
            ["j_inner", "k"],
            ["x_fetch_j", "x_fetch_k"],
            fetch_outer_inames="i_outer, j_outer",
            default_tag=None,
        )
        knl = lp.tag_inames(knl, {"x_fetch_k": "unr", "x_fetch_j": "l.0"})
        knl = lp.add_prefetch(knl, "x[i,k]", ["k"], default_tag=None)
        return lp.prioritize_loops(knl, ["j_outer", "j_inner"])

    return _potential(queue, rng, schedule)


def forces_from_shared_temporaries(queue, rng):
    knl = lp.make_kernel(
        "{[i,j]: 0<=i,j<n}",
        """
        <> dx = x[j] - x[i]
        <> dy = y[j] - y[i]
        <> weight = (dx*dx + dy*dy + soft)**(-1.5)
        fx[i] = simul_reduce(sum, j, dx*weight)
        fy[i] = simul_reduce(sum, j, dy*weight)
        """,
    )
    knl = lp.split_iname(knl, "i", 4, outer_tag="g.0", inner_tag="l.0")
    x, y = rng.random((2, 10))
    dx, dy = x - x[:, None], y - y[:, None]
    weight = (dx * dx + dy * dy + 0.1) ** -1.5
    _, forces = knl(queue, x=x, y=y, soft=np.float64(0.1))
    return forces, ((dx * weight).sum(1), (dy * weight).sum(1))


def neighbours_within_a_radius(queue, rng):
    knl = lp.make_kernel(
        "{[i,j]: 0<=i,j<n}",
        """
        for i
            <int32> near = 0  {id=zero}
            for j
                if i != j and -0.25 < x[i] - x[j] and x[i] - x[j] < 0.25
                    near = near + 1  {id=count, dep=zero}
                end
            end
            counts[i] = near  {dep=count}
        end
        """,
    )
    x = rng.random(12)
    _, (counts,) = lp.split_iname(knl, "i", 5, outer_tag="g.0", inner_tag="l.0")(queue, x=x)
    return counts, (abs(x - x[:, None]) < 0.25).sum(1) - 1


def helmholtz_sum(queue, rng):
    knl = lp.make_kernel(
        "{[t,s]: 0<=t<targets and 0<=s<sources}",
        ["field[t] = sum(s, charge[s]*exp(1j*wave*r)/r)", "<> r = sqrt(1 + (x[t] - y[s])**2)"],
    )
    x, y, charge = rng.random(5), rng.random(7), rng.random(7)
    r = np.sqrt(1 + (x[:, None] - y) ** 2)
    _, (field,) = knl(queue, x=x, y=y, charge=charge, wave=np.float64(3))
    return field, np.exp(3j * r) / r @ charge
