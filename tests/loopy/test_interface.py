"""What a loopy script gains, what it is refused, and calls that no ordinary script makes."""

import copy
import importlib
import pickle
import subprocess
import sys
from types import SimpleNamespace

import islpy as isl
import numpy as np
import pytest

import xfbench as xb
import xfbench.loopy as lp
from xfbench.loopy.symbolic import get_dependencies

LINE = "{[i]: 0<=i<n}"


def doubling(*arguments):
    return lp.make_kernel(LINE, "out[i] = 2*a[i]  {id=twice}", [*arguments, ...], name="doubling")


def racy():
    knl = lp.make_kernel("{[i]: 1<=i<8}", "a[i] = a[i-1] + a[i]", [lp.GlobalArg("a", np.int32, 8)])
    return knl, lp.tag_inames(knl, "i:l.0")


def tile():
    text = "<> t[i] = a[8*g + i]\nout[8*g + i] = t[7 - i]"
    return lp.tag_inames(lp.make_kernel("{[g,i]: 0<=g<n and 0<=i<8}", text), "g:g.0, i:l.0")


@pytest.mark.device
def test_every_part_of_xfbench_takes_what_the_script_made(queue, tmp_path):
    knl = lp.set_options(tile(), return_dict=True)
    a = np.arange(16.0)
    assert xb.prove(knl).status == "proved"
    assert knl(queue, a=a)[1]["out"].tolist() == xb.run(knl, {"a": a})["out"].tolist()
    assert xb.check(knl).ok
    xb.save(knl, tmp_path / "tile.xf.json")
    code = lp.generate_code_v2(knl).device_code()
    assert xb.generate_opencl(xb.load(tmp_path / "tile.xf.json")) == code
    for other in (pickle.loads(pickle.dumps(knl)), copy.deepcopy(knl)):
        assert other.fingerprint == knl.fingerprint
    bench = xb.Workbench(knl)
    try:
        assert xb.generate_opencl(bench.kernel) == code
    finally:
        bench.close()


@pytest.mark.device
def test_the_two_interfaces_mix(queue):
    knl = lp.split_iname(xb.make_kernel(LINE, "out[i] = 2*a[i]"), "i", 2)
    knl = xb.interchange(knl, "i_outer", "i_inner")
    assert knl(queue, a=[1, 2, 3])[1][0].tolist() == [2, 4, 6]
    assert [step.name for step in knl.history] == ["make_kernel", "split_iname", "interchange"]


@pytest.mark.device
def test_a_refuted_kernel_gives_neither_code_nor_results(queue):
    reference, knl = racy()
    uses = [
        lambda **unsafe: knl(queue, a=np.ones(8, np.int32), **unsafe),
        lambda **unsafe: knl.executor(queue.context)(queue, a=np.ones(8, np.int32), **unsafe),
        lambda **unsafe: lp.generate_code_v2(knl, **unsafe),
        lambda **unsafe: lp.generate_code(knl, **unsafe),
        lambda **unsafe: lp.auto_test_vs_ref(
            reference, queue.context, knl, do_check=False, quiet=True, **unsafe
        ),
    ]
    for use in uses:
        assert use(unsafe=True)
        with pytest.raises(xb.RefutedError, match="step 1"):
            use()


@pytest.mark.parametrize(
    ("text", "tags"),
    [
        ("<> t[i] = a[i]\nout[i] = t[7 - i]", "i:g.0"),
        ("t[i] = a[i]\nout[i] = t[7 - i]", "i:l.0"),
        (
            "for i\nt[i] = a[i] {id=w}\n... lbarrier {id=b, dep=w}\nout[i] = t[7-i] {dep=b}\nend",
            "i:g.0",
        ),
    ],
)
def test_tags_part_a_loop_only_where_loopy_has_a_barrier(text, tags):
    knl = lp.tag_inames(lp.make_kernel("{[i]: 0<=i<8}", text), tags)
    assert xb.prove(knl).status == "refuted"


@pytest.mark.device
def test_auto_test_finds_a_wrong_or_missing_element(queue):
    arguments = [lp.GlobalArg("a,out", np.float32, shape="n"), ...]
    options = {"parameters": {"n": 9}, "quiet": True}
    for domain, value in (("{[i]: 1<=i<n}", "2*a[i]"), (LINE, "2.01*a[i]")):
        other = lp.make_kernel(domain, f"out[i] = {value}", arguments)
        with pytest.raises(lp.LoopyError, match="'out' differs"):
            lp.auto_test_vs_ref(doubling(*arguments), queue.context, other, **options)
    lenient = {"check_result": lambda found, wanted: (np.allclose(found, wanted, 0.1), None)}
    assert lp.auto_test_vs_ref(doubling(*arguments), queue.context, other, **options, **lenient)


@pytest.mark.device
def test_arrays_of_any_layout(queue):
    arrays = importlib.import_module("pyopencl.array")
    knl = lp.make_kernel("{[i,j]: 0<=i<n and 0<=j<3}", "out[i,j] = out[i,j] + a[i,j]")
    padded = lp.add_padding(lp.add_dtypes(knl, {"a,out": np.int32}), "out", 0, 16)
    a = np.arange(12, dtype=np.int32).reshape(4, 3)
    for kernel in (knl, padded, lp.split_array_axis(knl, "out", 0, 3)):
        host = np.ones((4, 6), np.int32)
        kernel(queue, a=np.asfortranarray(a), out=host[:, ::2])
        assert (host[:, ::2] == a + 1).all() and (host[:, 1::2] == 1).all()
        resident = arrays.to_device(queue, np.ones((4, 3), np.int32, order="F"))
        _, (out,) = kernel(queue, a=arrays.to_device(queue, a), out=resident, out_host=True)
        assert (out == a + 1).all() and (resident.get() == a + 1).all()


@pytest.mark.device
def test_size_zero(queue):
    knl = lp.split_iname(doubling(), "i", 4, outer_tag="g.0", inner_tag="l.0")
    for host in (True, False):
        event, (out,) = knl(queue, a=np.zeros(0, np.float32), out_host=host)
        event.wait()
        assert (out.shape, out.dtype) == ((0,), np.float32)


@pytest.mark.device
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "reads 'a'"),
        ({"a": np.zeros((2, 2))}, "shape"),
        ({"a": np.zeros(2), "n": 3}, "shape"),
        ({"a": np.zeros(2), "outt": np.zeros(2)}, "Did you mean 'out'"),
        ({"a": np.zeros(2), "out": np.zeros(2, np.float32)}, "takes float64"),
        ({"a": np.zeros(2), "out": np.broadcast_to(0.0, 2)}, "read-only"),
    ],
)
def test_bad_calls(queue, arguments, cause):
    with pytest.raises(xb.ArgumentError, match=cause):
        doubling(lp.GlobalArg("out", np.float64, shape="n"))(queue, **arguments)


@pytest.mark.device
def test_an_index_out_of_range_is_refused_before_it_is_used(queue):
    knl = lp.make_kernel(LINE, "out[i] = a[ix[i]]")
    with pytest.raises(xb.ArgumentError):
        knl(queue, a=np.zeros(3), ix=np.int32([0, 2**30]))


@pytest.mark.parametrize(
    "use",
    [
        lambda: lp.ISPCTarget(),
        lambda: lp.ImageArg("a"),
        lambda: lp.Assignment("a[i]", "1", atomicity=[0]),
        lambda: lp.parse_fortran("end"),
        lambda: lp.some_future_function,
        lambda: lp.make_kernel(LINE, "a[i] = 1", preambles=[("x", "#define N 1")]),
        lambda: lp.make_kernel(LINE, "a[i] = 1", target=object()),
        lambda: lp.make_kernel(LINE, [object()]),
        lambda: lp.GlobalArg("a", offset="start"),
        lambda: doubling(lp.GlobalArg("a", shape="n", strides="step")),
        lambda: doubling(lp.GlobalArg("a", np.dtype([("x", "f4")]))),
        lambda: lp.set_options(doubling(), edit_code=True),
        lambda: lp.split_iname(doubling(), "i", 2).copy(instructions=["out[0] = 1"]),
        lambda: doubling().linearization,
    ],
)
def test_the_rest_of_loopy_says_that_it_is_not_supported(use):
    with pytest.raises(lp.LoopyError, match="not supported"):
        use()


def test_what_scripts_ask_of_a_kernel():
    t_unit = lp.make_kernel(
        isl.BasicSet("[n] -> {[i,k]: 0<=i,k<n}"), "<> s = sum(k, a[i,k]) {id=row}\ny[i] = c*s"
    )
    knl = t_unit["loopy_kernel"]
    assert isinstance(t_unit, lp.TranslationUnit) and knl is t_unit.default_entrypoint
    assert [insn.id for insn in knl.instructions] == ["row", "insn"]
    assert knl.all_inames() == {"i", "k"}
    assert get_dependencies(knl.id_to_insn["row"].expression) == {"a", "i"}
    assert [argument.name for argument in knl.args] == ["a", "c", "n", "y"]
    assert list(knl.temporary_variables) == ["s"]
    assert [insn.id for insn in lp.find_instructions(knl, "reads:s")] == ["insn"]
    fresh = knl.get_var_name_generator()
    assert [fresh("i"), fresh("i"), fresh("p")] == ["i_0", "i_1", "p"]
    split = lp.split_iname(knl, SimpleNamespace(name="i"), 2)
    assert str(t_unit.with_kernel(split).history[1]) == 'split_iname("i", 2)'


def test_match_objects_and_tag_classes():
    match, data = lp.match, importlib.import_module("xfbench.loopy.kernel.data")
    query = match.And([match.Reads("t"), match.Not(match.Or([match.Writes("t"), match.Id("x")]))])
    assert [insn.assignee_name for insn in lp.find_instructions(tile(), query)] == ["out"]
    assert lp.untag_inames(tile(), "g,i", data.GroupInameTag).tags == {"i": "l.0"}


def test_loopy_itself_is_never_imported():
    script = "import sys, xfbench.loopy.transform.data; assert 'loopy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_further_questions_and_the_classes_that_scripts_import():
    from xfbench.loopy.types import NumpyType

    from xfbench.loopy.diagnostic import DirectCallUncachedWarning, MissingBarrierError

    knl = lp.make_kernel(LINE, ["y[i] = f_1(i) + b[i]", lp.SubstitutionRule("f_1", ["x"], "a[x]")])
    knl = lp.add_dtypes(lp.split_iname(knl, "i", 4), {"a": NumpyType(np.float32)})
    assert (knl.writer_map(), knl.reader_map()["b"]) == ({"y": {"insn"}}, {"insn"})
    assert knl.get_written_variables() == {"y"} and "b" in knl.get_read_variables()
    assert knl.iname_to_insns()["i_outer"] == {"insn"}
    assert knl.get_constant_iname_length("i_inner") == 4
    dtype = knl.get_var_descriptor("a").dtype
    assert dtype == dtype.numpy_dtype == np.zeros(1, dtype).dtype == np.float32
    assert lp.find_one_rule_matching(knl, "f_*") == "f_1"
    assert lp.has_schedulable_iname_nesting(knl)
    assert not list(lp.get_iname_duplication_options(knl))
    assert issubclass(DirectCallUncachedWarning, Warning)
    with pytest.raises(MissingBarrierError, match="no constant length"):
        knl.get_constant_iname_length("i_outer")
