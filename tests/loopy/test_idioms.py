"""Idioms of loopy's users that rest on what loopy does behind the scenes, or does not check."""

import warnings

import numpy as np
import pytest

import xfbench as xb
import xfbench.loopy as lp


@pytest.mark.device
def test_a_kernel_for_whole_tiles_only_runs_on_whole_tiles(queue):
    knl = lp.make_kernel(
        "{[g,i,k]: 0<=4*g+i<n and 0<=i,k<4}", "<> t[i] = a[4*g+i]\nout[4*g+i] = sum(k, t[k])"
    )
    knl = lp.tag_inames(knl, "g:g.0, i:l.0")
    with pytest.warns(xb.Notice, match="proved for n = 8. For other sizes it is refuted"):
        _, (out,) = knl(queue, a=np.arange(8))
    assert out.tolist() == [6] * 4 + [22] * 4
    with pytest.raises(xb.RefutedError):
        knl(queue, a=np.arange(7))


def test_priorities_may_name_loops_that_are_not_there():
    knl = lp.make_kernel("{[i,j]: 0<=i,j<n}", "b[i,j] = a[i,j]")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert lp.prioritize_loops(knl, ["j", "j_outer", "i"]).statements[0].nest == ("j", "i")
    with pytest.warns(xb.Notice, match="no loop named 'jj'"):
        assert lp.set_loop_priority(knl, "jj").statements == knl.statements


def test_a_reduction_in_two_stages_names_the_accumulator_and_the_barrier():
    knl = lp.make_kernel("{[i]: 0<=i<n}", "z[0] = sum(i, a[i])")
    knl = lp.split_reduction_outward(lp.split_iname(knl, "i", 8), "i_outer")
    knl = lp.reduction_arg_to_subst_rule(knl, "i_outer")
    space = lp.AddressSpace.GLOBAL
    knl = lp.precompute(
        knl, "red_i_outer_arg", "i_outer", temporary_address_space=space, default_tag="g.0"
    )
    knl = lp.preprocess_kernel(knl)
    knl = lp.add_dependency(knl, "writes:acc_i_outer", "id:red_i_outer_arg_barrier")
    assert lp.generate_code_v2(knl).device_code().count("__kernel") == 2
    with pytest.raises(lp.LoopyError, match="matches no statement"):
        lp.add_dependency(knl, "writes:acc_q", "id:insn")


@pytest.mark.parametrize(
    ("strides", "found"),
    [("1, n, n*m", "1 n m*n"), (("m*3", 3, 1), "3*m 3 1"), ((3, "3*n", 1), "3 3*n 1")],
)
def test_strides_that_spell_out_an_order(strides, found):
    def made(arguments):
        return lp.make_kernel("{[i,j]: 0<=i<n and 0<=j<m}", "b[i,j] = a[i,j,2]", arguments)

    knl = made([lp.GlobalArg("a", np.float32, shape="n, m, 3", strides=strides), ...])
    for unit in (knl, made(knl.args)):
        ours = [sorted(str(tag.stride).split("*")) for tag in unit.arg_dict["a"].dim_tags]
        assert ours == [sorted(stride.split("*")) for stride in found.split()]


@pytest.mark.parametrize(
    "use",
    [
        lambda knl: lp.add_dtypes(knl, "a"),
        lambda knl: lp.fuse_kernels(None),
        lambda knl: lp.make_kernel("{:}", "a[0] = 1", lang_version=2018),
        lambda knl: lp.make_kernel("{:}", "t = 1", [lp.TemporaryVariable("t", address_space=7)]),
    ],
)
def test_an_argument_of_the_wrong_kind_is_a_loopy_error(use):
    with pytest.raises(lp.LoopyError):
        use(lp.make_kernel("{:}", "a[0] = 1"))
