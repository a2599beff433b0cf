"""Arguments, layouts, and the ways to call a kernel."""

import numpy as np
import pyopencl.array as cla
from xfbench.loopy.kernel.data import GroupInameTag, LocalInameTag

import xfbench.loopy as lp
from xfbench.loopy.version import LOOPY_USE_LANGUAGE_VERSION_2018_2  # noqa: F401

DOUBLING = "{[i]: 0<=i<n}", "out[i] = 2*a[i]"


def device_arrays_stay_on_the_device(queue, rng):
    knl = lp.make_kernel(*DOUBLING, target=lp.PyOpenCLTarget())
    run = lp.split_iname(knl, "i", 4, outer_tag="g.0", inner_tag="l.0").executor(queue.context)
    a = rng.random(10, np.float32)
    event, (once,) = run(queue, a=cla.to_device(queue, a))
    twice = cla.empty_like(once)
    event, (returned,) = run(queue, a=once, out=twice, wait_for=[event])
    event.wait()
    assert returned is twice
    return (once.get(), twice.get()), (2 * a, 4 * a)


def slices_of_device_arrays(queue, rng):
    knl = lp.make_kernel(*DOUBLING, default_offset=lp.auto)
    whole = cla.to_device(queue, np.arange(12, dtype=np.int32))
    knl(queue, a=whole[2:5], out=whole[8:11])
    return whole.get(), [0, 1, 2, 3, 4, 5, 6, 7, 4, 6, 8, 11]


def outputs_in_the_order_declared(queue, rng):
    knl = lp.make_kernel(
        "{[i]: 0<=i<n}",
        "z[i] = i\nb[i] = 2*i\ny[i] = 3*i",
        [lp.GlobalArg("y", np.int64, shape=lp.auto), lp.ValueArg("spare", np.int32), ...],
    )
    i = np.arange(4)
    return knl(queue, n=4, spare=0, out_host=True)[1], (3 * i, 2 * i, i)


def bare_pointers(queue, rng):
    knl = lp.make_kernel(
        "{[i,j]: 0<=i<n and 0<=j<3}",
        "y[i] = sum(j, a[i*stride + j])",
        [lp.GlobalArg("a", np.float64), lp.ValueArg("stride,n", np.int32), ...],
    )
    a = rng.random((4, 5))
    return knl(queue, a=a, n=4, stride=5)[1][0], a[:, :3].sum(1)


def structure_of_arrays(queue, rng):
    knl = lp.make_kernel("{[i,d]: 0<=i<n and 0<=d<3}", "out[i,d] = a[i,d] + d")
    knl = lp.tag_array_axes(knl, "out", "N0,N1")
    a = rng.random((6, 3))
    _, (out,) = knl(queue, a=a)
    return (out, np.array(out.strides)), (a + np.arange(3), np.array([8, 48]))


def vector_lanes(queue, rng):
    knl = lp.make_kernel(*DOUBLING, assumptions="n mod 4 = 0 and n > 0")
    knl = lp.add_and_infer_dtypes(knl, {"a": np.float32})
    knl = lp.split_iname(knl, "i", 4, outer_tag="g.0", inner_tag="unr")
    knl = lp.split_array_axis(knl, "a,out", 0, 4)
    a = rng.random((3, 4), np.float32)
    return knl(queue, a=a, n=12)[1][0], 2 * a


def table_of_constants(queue, rng):
    weights = np.array([0.25, 0.5, 0.25])
    table = lp.TemporaryVariable(
        "w",
        initializer=weights,
        shape=lp.auto,
        read_only=True,
        address_space=lp.AddressSpace.PRIVATE,
    )
    knl = lp.make_kernel("{[i,k]: 0<=i<n and 0<=k<3}", "out[i] = sum(k, w[k]*a[i+k])", [table, ...])
    a = rng.random(10)
    return lp.tag_inames(knl, "i:g.0")(queue, a=a)[1][0], np.convolve(a, weights, "valid")


def statements_as_objects(queue, rng):
    statement = lp.Assignment("out[i]", "a[i] + i", id="add", within_inames=frozenset("i"))
    knl = lp.make_kernel("{[i]: 0<=i<n}", [statement])
    assert [insn.id for insn in knl["loopy_kernel"].instructions] == ["add"]
    a = rng.integers(0, 9, 5, np.int32)
    return knl(queue, a=a)[1][0], a + np.arange(5)


def temporary_turned_into_a_rule(queue, rng):
    knl = lp.make_kernel("{[i,j]: 0<=i,j<n}", ["<> t[i] = sin(a[i])", "out[j] = t[j] + t[n-1-j]"])
    knl = lp.assume(lp.assignment_to_subst(knl, "t"), "n >= 1")
    a = rng.random(7)
    return knl(queue, a=a)[1][0], np.sin(a) + np.sin(a[::-1])


def code_and_automatic_test(queue, rng):
    reference = lp.make_kernel("{[i,k]: 0<=i,k<n}", "y[i] = alpha*sum(k, a[i,k]*x[k])", name="gemv")
    reference = lp.add_and_infer_dtypes(reference, {"a,x,alpha": np.float32, "n": np.int32})
    knl = lp.split_iname(reference, "i", 8, outer_tag="g.0", inner_tag="l.0")
    code = lp.generate_code_v2(lp.preprocess_kernel(knl)).device_code()
    times = lp.auto_test_vs_ref(
        reference,
        queue.context,
        knl,
        op_count=[2e-9 * 20**2],
        op_label=["GFlops"],
        parameters={"n": 20, "alpha": 2.0},
        print_code=False,
        quiet=True,
    )
    return np.array(["__kernel" in code, "gemv" in code, times["elapsed_wall"] > 0]), [True] * 3


def declarations_and_barriers_as_objects(queue, rng):
    declared = {"temp_var_type": lp.Optional(None), "within_inames": frozenset(["i"])}
    knl = lp.make_kernel(
        "{[i]: 0<=i<n}",
        [
            lp.Assignment("t", "a[i]", id="load", **declared),
            "y[i] = 3*t {id=fill}",
            lp.NoOpInstruction(id="filled", depends_on=frozenset(["fill"])),
            lp.BarrierInstruction(id="wait", depends_on=frozenset(["filled"])),
            "z[i] = y[n-1-i] {dep=wait}",
        ],
        [lp.GlobalArg("y", shape=lp.auto, is_input=False), ...],
        assumptions="n >= 1",
    )
    knl = lp.split_iname(knl, "i", 4, outer_tag=GroupInameTag(0), inner_tag=LocalInameTag(0))
    a = rng.random(9, np.float32)
    return knl(queue, a=a)[1], (3 * a, 3 * a[::-1])
