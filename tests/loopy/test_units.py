"""Several kernels in one unit, other targets, edits and counts."""

import ctypes
import importlib
import subprocess

import islpy as isl
import numpy as np
import pymbolic
import pytest

import xfbench as xb
import xfbench.loopy as lp
from tests.interpreting import computed

LINE = "{[i]: 0<=i<n}"


def test_a_callees_steps_follow_it_into_the_caller_and_are_proved_there():
    shift = lp.make_function(LINE, "y[i] = x[i] + n", [lp.ValueArg("n"), ...], name="shift")
    shift = lp.split_iname(shift, "i", 2, inner_tag="l.0")
    rows = [lp.GlobalArg("a,b", shape="m, 4"), ...]
    caller = lp.make_kernel("{[r,c]: 0<=r<m and 0<=c<4}", "[c]: b[r,c] = shift(4, a[r,:])", rows)
    caller = lp.tag_inames(caller, "r:g.0")
    with pytest.raises(lp.LoopyError, match="no function or rule named 'shift'"):
        lp.generate_code_v2(caller)
    unit = lp.inline_callable_kernel(lp.merge([shift, caller]), "shift")
    assert unit.tags == {"shif_i_inner": "l.0", "r": "g.0"} and xb.prove(unit).status == "proved"
    assert computed(unit, a=[[1, 2, 3, 4]])["b"] == [[5, 6, 7, 8]]
    again = unit.with_kernel(lp.tag_inames(unit["shift"], "i_outer:unr"))
    assert again.tags == {**unit.tags, "shif_i_outer": "unr"}


class Defined(lp.ScalarCallable):
    def generate_preambles(self, target):
        yield "10", "static inline double gap(double b, double a) { return b > a ? b - a : 0; }"


def test_scalar_functions_from_c_python_and_the_library():
    def ramp(x):
        return 2 * x if x > 2 else 0.0

    knl = lp.make_kernel(LINE, "o[i] = excess(a[i], 2) + 10*ramp(a[i]) + 100*lg(a[i])")
    knl = lp.register_callable(lp.split_iname(knl, "i", 2), "excess", Defined("gap"))
    knl = lp.register_callable(knl, "lg", lp.ScalarCallable("lg", name_in_target="log2f"))
    knl = lp.register_callable(knl, "ramp", ramp)
    assert computed(knl, a=[1.0, 4.0])["o"] == [0, 282] and "i_inner" in knl.loops


def test_c_takes_the_arguments_in_loopys_order(tmp_path):
    arguments = [lp.GlobalArg("o,a", np.float64, "n"), lp.ValueArg("c", np.float32), ...]
    knl = lp.make_kernel(LINE, "o[i] = c*a[i]", arguments, target=lp.CTarget(), name="scale")
    (tmp_path / "k.c").write_text(lp.generate_code_v2(knl).device_code())
    subprocess.run(["cc", "-shared", "-fPIC", "k.c", "-o", "k.so"], cwd=tmp_path, check=True)
    o, a = (ctypes.c_double * 2)(), (ctypes.c_double * 2)(1, 2)
    ctypes.CDLL(str(tmp_path / "k.so")).scale(o, a, ctypes.c_float(3), 2)
    assert list(o) == [3, 6]


def test_cuda_and_opencl_take_them_so_too():
    knl = lp.set_argument_order(lp.make_kernel(LINE, "o[i] = a[i]"), "o,n,a")
    for target in (lp.CudaTarget(), lp.OpenCLTarget()):
        code = lp.generate_code_v2(knl.copy(target=target))
        parameters = code.device_code().partition("loopy_kernel(")[2].partition(")")[0]
        assert [each.split()[-1] for each in parameters.split(",")] == ["o", "n", "a"]
        assert ("__global__" in str(code)) == (target == lp.CudaTarget())
        assert compile(code.host_code(), "host", "exec")


def test_separate_axes_are_lists_of_arrays():
    there = lp.fix_parameters(lp.make_copy_kernel("c,sep"), n1=2).copy(
        target=lp.ExecutableCTarget()
    )
    _, columns = there(input=np.arange(6).reshape(3, 2))
    assert [column.tolist() for column in columns] == [[0, 2, 4], [1, 3, 5]]


@pytest.mark.device
def test_vector_types_are_declared_or_come_with_the_data(queue):
    types, arrays = (importlib.import_module(f"pyopencl.{name}") for name in ("cltypes", "array"))
    knl = lp.make_kernel(LINE, "o[i] = v[i].z*v[i] + s", [lp.GlobalArg("v", types.float3), ...])
    v = np.array([types.make_float3(1, 2, 3), types.make_float3(4, 5, 6)])
    for given in (v, arrays.to_device(queue, v)):
        _, (o,) = knl(queue, v=given, s=types.make_float3(0, 1, 0))
        o = o if given is v else o.get()
        assert (o.dtype, o["y"].tolist()) == (types.float3, [7, 31])


def test_pymbolic_keeps_its_brackets_and_types():
    a, i, k = map(pymbolic.var, "aik")
    value = lp.Reduction("sum", k, (a[k] * i) % 4) + (lp.TypeCast(np.int64, 1) << 40)
    knl = lp.make_kernel("{[i,k]: 0<=i,k<3}", [lp.Assignment(pymbolic.var("o")[i], value)])
    assert computed(knl, a=np.int32([1, 2, 3]))["o"] == [2**40, 2**40 + 6, 2**40 + 4]


def test_an_edit_keeps_the_steps_to_be_proved():
    scan = lp.tag_inames(lp.make_kernel("{[i]: 1<=i<8}", "a[i] = a[i-1] + c"), "i:l.0")
    edited = lp.to_batched(lp.rename_argument(scan, "c", "d"), "b", "a")
    assert [arg.name for arg in edited.args] == ["b", "a", "d"]
    assert xb.prove(edited).first_bad_step == 1


def test_copies_with_other_arguments_and_statements():
    knl = lp.make_kernel(LINE, "<> t = (a[i]*3)//2 {id=t}\no[i] = t {if=t > 1, id=o}")
    knl = lp.tag_inames(knl, "i:g.0")
    knl = knl.copy(args=[arg.copy(dtype=np.int64) for arg in knl.args])
    assert computed(knl, a=[1, 3])["o"] == [0, 4] and knl.types["o"] == "int64"
    knl = lp.map_instructions(knl, "id:o", lambda insn: insn.copy(predicates=()))
    assert computed(knl, a=[1, 3])["o"] == [1, 4] and knl.tags == {"i": "g.0"}


def test_domains_dependencies_rules_and_own_tags():
    text = "f(x) := 2*a[x]\n<> t[i] = f(i) {id=first}\np = 0 {id=other}\no[i] = t[i] {dep=other}"
    own = object()
    knl = lp.make_kernel([LINE, "{[spare]: 0<=spare<4}"], text)
    knl = lp.tag_inames(lp.split_iname(knl, "spare", 2), {"spare_inner": "l.0", "i": [own, "g.0"]})
    assert knl.domains[0] == isl.BasicSet("[n] -> {[i]: 0<=i<n}")
    assert knl.id_to_insn["insn"].depends_on == {"first", "other"}
    assert str(knl.substitutions["f"].expression) == "2*a[x]"
    assert knl.inames["i"].tags == {own, lp.kernel.data.GroupInameTag(0)}
    knl.options.check_dep_resolution = False
    assert lp.Options(check_dep_resolution=False) == knl.options


def test_a_swept_loop_may_be_named_as_an_outer_one_too():
    knl = lp.split_iname(lp.make_kernel(LINE, "o[i] = a[i]", index_dtype=np.int64), "i", 4)
    knl = lp.add_prefetch(knl, "a", "i_inner", fetch_outer_inames="i_outer, i_inner")
    knl = lp.schedule.linearize(lp.preprocess.preprocess_kernel(knl))
    assert knl.temporary_variables["a_fetch"].shape == (4,) and knl.index_dtype == np.int64


def test_only_loops_that_can_fuse_are_candidates_together():
    text = "<> s[i] = a[i]\n<> t[j] = s[j]\no[k] = t[n-1-k]"
    knl = lp.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text)
    batches = lp.get_kennedy_unweighted_fusion_candidates(knl, {"i", "j", "k"})
    assert batches == {"ifused": {"i", "j"}, "ifused_0": {"k"}}
    assert xb.prove(lp.rename_inames_in_batch(knl, batches)).status == "proved"


def test_counts_of_a_tiled_product():
    knl = lp.make_kernel("{[i,k]: 0<=i<n and 0<=k<m}", "y[i] = sum(k, a[i,k]*x[k])")
    knl = lp.split_iname(lp.add_dtypes(knl, {"a,x": np.float32}), "k", 64)
    knl = lp.split_iname(knl, "i", 64, outer_tag="g.0", inner_tag="l.0")
    knl = lp.add_prefetch(knl, "x", "k_inner", default_tag="l.auto")
    sizes = {"n": 128, "m": 192}
    operations = lp.get_op_map(knl, subgroup_size=32).filter_by(dtype=np.float32).group_by("name")
    assert operations[lp.Op(name="mul")].eval_with_dict(sizes) == 4 * 192
    accesses = lp.get_mem_access_map(knl, subgroup_size=32)
    (rows,) = accesses.filter_by(lid_strides=[{0: pymbolic.var("m")}])
    assert (rows.variable, accesses[rows].eval_with_dict(sizes)) == ("a", 128 * 192)
    assert accesses.filter_by(variable="x").to_bytes().eval_and_sum(sizes) == 2 * 192 * 4
    assert lp.get_synchronization_map(knl).filter_by(kind="barrier_local").eval_and_sum(sizes) == 6
    assert lp.gather_access_footprint_bytes(knl)["x", "read"].eval_with_dict(sizes) == 192 * 4
