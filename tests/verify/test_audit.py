"""Faults planted in the emitted code are blamed on the code generator."""

from dataclasses import replace

import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups
from xfbench.backends import build, print_code
from xfbench.gallery.dg import dg_divergence, dg_schedule
from xfbench.ir.expr import Call, Const, Var, compare
from xfbench.ir.traverse import accesses, substitute
from xfbench.lowering.emitted import Assign, For, Function, If, Unrolled, walk
from xfbench.lowering.program import Barrier
from xfbench.verify import prove_code


def planted(k, kind, change, number=0, where=lambda node: True):
    """The verdict and code after `change` has turned one node into any number of nodes."""
    code = build(k)
    victim = [n for n, node in enumerate(walk(code.body)) if isinstance(node, kind) and where(node)]
    counter = iter(range(10**6))

    def visit(body):
        for node in body:
            is_victim = next(counter) == victim[number]
            parts = {
                f: tuple(visit(getattr(node, f))) for f in ("body", "otherwise") if hasattr(node, f)
            }
            node = replace(node, **parts)
            yield from change(node) if is_victim else [node]

    faulty = print_code(code.program, tuple(visit(code.body)))
    return prove_code(k, faulty), faulty


def blamed(result, kind):
    verdict, _ = result
    assert verdict.status == "refuted", str(verdict)
    found = verdict.findings[0]
    assert (found.kind, found.blame) == (kind, "code generator"), str(verdict)
    assert "code generator" in found.message
    return found


@pytest.fixture(scope="module")
def tiled():
    k = on_groups(kernel("{[i,k]: 0<=i,k<n}", "o[i] = sum(k, (i+1)*x[k])"), "i")
    return xb.add_prefetch(xb.split_iname(k, "k", 4), "x", "k_inner", default_tag="l.auto")


def loop(name):
    return lambda node: node.loop == name


def test_the_dg_bound_on_the_wrong_id():
    k = dg_schedule(dg_divergence(), E=10, W=12, TI=4, TJ=4)

    def is_store_loop(node):
        stores = [n for n in walk([node]) if isinstance(n, Assign) and n.target.name == "out"]
        return bool(stores) and node.loop.startswith("i_tile")

    wrong = (34 - Call("max", (Var("l.0"), Var("l.1")))) // 9
    result = planted(k, For, lambda node: [replace(node, upper=wrong)], where=is_store_loop)
    found = blamed(result, "missing")
    assert (found.statement, found.array, found.sizes) == ("divergence", "out", {"Nel": 9})
    assert found.loop.startswith("i_tile")
    assert found.element == (8, 27)
    assert found.loop in result[1].source.splitlines()[found.line - 1]


@pytest.mark.parametrize(
    ("end", "by", "kind"),
    [
        ("upper", -1, "missing"),
        ("upper", 1, "extra"),
        ("lower", 1, "missing"),
        ("lower", -1, "extra"),
    ],
)
def test_a_bound_off_by_one(tiled, end, by, kind):
    def change(node):
        return [replace(node, **{end: getattr(node, end) + by})]

    assert blamed(planted(tiled, For, change, where=loop("k_inner")), kind).loop == "k_inner"


def test_a_launch_too_small(tiled):
    def change(node):
        return [replace(node, grid={**node.grid, "g.0": Var("n") // 4})]

    assert blamed(planted(tiled, Function, change), "missing").loop == "i_outer"


def test_a_wrong_definition_of_a_hardware_loop(tiled):
    def change(node):
        return [replace(node, definitions={**node.definitions, "i_inner": Const(0)})]

    assert planted(tiled, Function, change)[0].status == "refuted"


def test_a_loop_emitted_twice(tiled):
    blamed(planted(tiled, For, lambda node: [node, node], where=loop("k_inner")), "duplicate")


def test_the_halves_of_a_loop_in_the_wrong_order():
    def halves(node):
        return [replace(node, upper=Const(3)), replace(node, lower=Const(4))]

    k = kernel("{[i]: 0<=i<8}", "a[i+1] = a[i]")
    assert planted(k, For, halves)[0].status == "proved"
    blamed(planted(k, For, lambda node: halves(node)[::-1]), "order")


@pytest.mark.parametrize(
    "change",
    [lambda n: [replace(n, body=n.body[::-1])], lambda n: [replace(n, body=(s,)) for s in n.body]],
    ids=["swapped", "distributed"],
)
def test_statements_in_another_order(change):
    k = kernel("{[i]: 0<=i<n}", "for i\n<> t = a[i]\no[i] = t\nend")
    blamed(planted(k, For, change), "order")


def test_another_index(tiled):
    def change(node):
        return [replace(node, value=substitute(node.value, {"k_inner": 3 - Var("k_inner")}))]

    blamed(planted(tiled, Assign, change, where=lambda n: "k_inner" in str(n.value)), "value")


@pytest.mark.parametrize("number", [0, 1])
def test_each_barrier_is_missed(tiled, number):
    result = planted(tiled, Barrier, lambda node: [], number)
    found = blamed(result, "missing barrier")
    assert found.sizes["n"] in (2, 5)
    assert found.iterations[0].hardware != found.iterations[1].hardware


def test_a_barrier_with_the_wrong_fence(tiled):
    blamed(planted(tiled, Barrier, lambda node: [Barrier(("global",))]), "missing barrier")


def test_a_barrier_that_only_the_first_group_passes(tiled):
    first = compare(Var("g.0"), "==", 0)
    found = blamed(planted(tiled, Barrier, lambda node: [If(first, (node,))]), "missing barrier")
    assert found.iterations[0].hardware["g.0"] == 1


def test_a_barrier_under_a_work_item_condition(tiled):
    busy = compare(4 * Var("g.0") + Var("l.0"), "<", Var("n"))
    found = blamed(planted(tiled, Barrier, lambda node: [If(busy, (node,))]), "divergent barrier")
    assert found.sizes == {"n": 1}


def test_a_dropped_condition_on_data():
    k = kernel("{[i]: 0<=i<n}", "if a[i] > 0\no[i] = 1\nend")
    blamed(planted(k, If, lambda node: node.body, where=lambda n: accesses(n.condition)), "extra")


def test_a_bound_from_data_off_by_one():
    text = "for i\n<> m = cnt[i]\no[i] = sum(e, e + 1)\nend"
    k = xb.make_kernel(["{[i]: 0<=i<n}", "{[e]: 0<=e<m}"], text, dtypes={"cnt": "int32"})
    result = planted(k, For, lambda node: [replace(node, upper=node.upper - 1)], where=loop("e"))
    assert blamed(result, "missing").loop == "e"


def test_two_launches_emitted_as_one():
    k = kernel(["{[i]: 0<=i<8}", "{[j]: 0<=j<8}"], "t[i] = a[i]\no[j] = t[7-j]")
    code = build(k := xb.tag_inames(k, "i:g.0,j:g.0"))
    first, second = code.functions()
    definitions = {**first.definitions, **second.definitions}
    parameters = tuple(dict.fromkeys(first.parameters + second.parameters))
    both = replace(
        first, body=first.body + second.body, definitions=definitions, parameters=parameters
    )
    assert prove_code(k, print_code(code.program, (both,))).status != "proved"


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        (Unrolled, lambda node: [replace(node, body=node.body[:-1])]),
        (Unrolled, lambda node: [replace(node, body=node.body[::-1])]),
        (Unrolled, lambda node: [replace(node, body=(*node.body, node.body[0]))]),
        (Assign, lambda node: [replace(node, value=substitute(node.value, {"i": Var("i") + 1}))]),
        (Assign, lambda node: [replace(node, atomic=True)]),
        (Assign, lambda node: [If(compare(Var("i"), ">", 0), (node,))]),
    ],
    ids=["dropped", "reversed", "repeated", "index", "atomic", "guarded"],
)
def test_a_wrong_copy_of_a_written_out_loop(kind, change):
    k = kernel("{[i,j]: 0<=i<n and 0<=j<3}", "o[i,j] = a[(i + j) // 2]*b[3*i + j]")
    k = xb.tag_inames(k, "j:unr")
    assert planted(k, kind, lambda node: [node])[0].status == "proved"
    verdict, _ = planted(k, kind, change)
    assert verdict.status == "unknown"
    assert "is not the loop over 'j'" in verdict.reason


@pytest.mark.parametrize("types", [{"d": "int32"}, {"d": "uint32"}])
def test_a_bound_from_data_at_the_wrong_id_is_shown_where_the_ids_differ(types):
    k = on_groups(kernel("{[i,j]: 0<=i<n and 0<=j<m and j<d[i]}", "o[i,j] = j", dtypes=types), "i")

    def at_wrong_id(node):
        return [replace(node, upper=substitute(node.upper, {"i_inner": Var("g.0")}))]

    verdict, _ = planted(k, For, at_wrong_id)
    assert {"extra", "missing"} <= {found.kind for found in verdict.findings}
    assert all(found.sizes["n"] > 1 for found in verdict.findings if found.kind != "out of bounds")
