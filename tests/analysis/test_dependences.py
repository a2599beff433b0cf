import itertools
import pickle
import random

import pytest

import xfbench as xb

SQUARE = "{[t,i]: 1<=t<n and 0<=i<n}"


def summary(kernel):
    return {(d.kind, d.array, d.distance, d.carrier) for d in xb.dependences(kernel)}


def statuses(kernel):
    return {loop: status.status for loop, status in xb.dependences(kernel).loops.items()}


def wave():
    return xb.make_kernel(SQUARE, "u[t,i] = u[t-1,i+1] + 1")


def test_a_flow_dependence_has_its_distance_direction_and_carrier():
    (edge,) = found = xb.dependences(wave())
    assert (edge.kind, edge.loops, edge.carrier) == ("flow", ("t", "i"), "t")
    assert (edge.distance, edge.direction, edge.vector) == ((1, -1), ("<", ">"), "(1, -1)")
    assert found.parallel_loops == ("i",)
    assert not found.violated
    assert "distance (1, -1) in (t, i), carried by t" in str(found)
    assert pickle.loads(pickle.dumps(found)).edges == found.edges


def test_anti_and_output_dependences():
    assert summary(xb.make_kernel("{[i]: 0<=i<n}", "a[i] = a[i+2]")) == {("anti", "a", (2,), "i")}
    last = xb.make_kernel("{[i]: 0<=i<n}", "last[0] = a[i]")
    assert summary(last) == {("output", "last", (None,), "i")}
    assert xb.dependences(last)[0].vector == "(<)"


def test_elements_that_never_meet_give_no_dependence():
    assert not summary(xb.make_kernel("{[i]: 0<=i<n}", "a[2*i] = a[2*i+1]"))
    assert not summary(xb.make_kernel("{[i]: 0<=i<8}", "a[i] = a[i+8]"))


def test_an_illegal_interchange_turns_the_dependence_round_and_a_skew_mends_it():
    (edge,) = xb.dependences(xb.interchange(wave(), "t", "i")).violated
    assert (edge.kind, edge.loops, edge.distance) == ("flow", ("i", "t"), (-1, 1))
    assert not xb.dependences(xb.interchange(xb.skew(wave(), "i", "t"), "t", "i")).violated


def test_fusion_violates_a_dependence_until_the_consumer_is_shifted():
    kernel = xb.make_kernel(
        ["{[i]: 0<=i<7}", "{[j]: 0<=j<6}"], "t[i] = a[i] + 1 {id=p}\no[j] = t[j+1] {id=c}"
    )
    assert summary(kernel) == {("flow", "t", (), None)}
    (edge,) = xb.dependences(xb.fuse_loops(kernel, "i", "j")).violated
    assert (edge.kind, edge.source, edge.sink, edge.distance) == ("flow", "p", "c", (-1,))
    assert not xb.dependences(xb.fuse_loops(xb.shift(kernel, "j", 1), "i", "j")).violated


def test_distribution_violates_a_backward_dependence():
    kernel = xb.make_kernel("{[i]: 1<=i<n}", "a[i] = b[i-1] {id=p}\nb[i] = a[i] {id=q}")
    (edge,) = xb.dependences(xb.distribute(kernel, "i")).violated
    assert (edge.kind, edge.array, edge.source, edge.sink) == ("flow", "b", "q", "p")


@pytest.mark.parametrize("tag", ["g.0", "l.0", "vec"])
def test_a_parallel_tag_on_the_carrier_is_a_violation(tag):
    kernel = xb.make_kernel("{[i]: 1<=i<4}", "a[i] = a[i-1]")
    (edge,) = xb.dependences(xb.tag_inames(kernel, {"i": tag})).violated
    assert tag in edge.violation
    assert not xb.dependences(xb.tag_inames(wave(), {"i": tag})).violated


def test_a_barrier_keeps_a_forward_dependence_between_work_items_but_not_between_groups():
    kernel = xb.make_kernel("{[i]: 1<=i<8}", "t[i] = a[i]\no[i] = t[i-1]")
    assert not xb.dependences(xb.tag_inames(kernel, "i:l.0")).violated
    assert xb.dependences(xb.tag_inames(kernel, "i:g.0")).violated


def test_reductions_are_named_however_they_are_written():
    cube = "{[i,j,k]: 0<=i,j,k<n}"
    for text in ("c[i,j] = sum(k, a[i,k]*b[k,j])", "c[i,j] += a[i,k]*b[k,j]"):
        kernel = xb.make_kernel(cube, text)
        assert statuses(kernel) == {"i": "parallel", "j": "parallel", "k": "reduction"}
    total = xb.make_kernel("{[i,j]: 0<=i,j<n}", "s[0] = s[0] - a[i,j]")
    assert not xb.dependences(xb.interchange(total, "i", "j")).violated


@pytest.mark.parametrize(
    "text", ["s[0] = 2*s[0] + a[i]", "s[0] = a[i] - s[0]", "s[0] += a[i]\no[i] = s[0]"]
)
def test_recurrences_and_prefix_sums_are_no_reductions(text):
    assert statuses(xb.make_kernel("{[i]: 0<=i<n}", text)) == {"i": "sequential"}


def test_a_shared_temporary_is_privatizable_and_races_in_local_memory():
    text = "for i\n<> s = 0\nfor j\ns += a[i,j]\nend\no[i] = s\nend"
    kernel = xb.make_kernel("{[i,j]: 0<=i<6 and 0<=j<4}", text)
    assert statuses(kernel) == {"i": "privatizable", "j": "reduction"}
    tagged = xb.tag_inames(kernel, "i:l.0")
    assert not xb.dependences(tagged).violated
    local = xb.set_temporary_address_space(tagged, "s", "local")
    assert xb.dependences(local).violated
    private = xb.privatize_temporaries_with_inames(local, "i")
    assert statuses(private)["i"] == "parallel"
    assert not xb.dependences(private).violated


@pytest.mark.parametrize(
    "text",
    [
        "<> s = 0\nfor i\no[i] = s\ns = a[i]\nend",
        "for i\n<> s = a[i]\no[i] = s\nend\nlast[0] = s",
        "<> s = 0\nfor i\nif i % 2 == 0\ns = a[i]\nend\no[i] = s\nend",
    ],
)
def test_a_temporary_that_hands_a_value_on_is_not_privatizable(text):
    assert statuses(xb.make_kernel("{[i]: 0<=i<n}", text)) == {"i": "sequential"}


def test_indices_read_from_data_are_taken_to_meet():
    scatter = xb.make_kernel("{[i]: 0<=i<n}", "h[ix[i]] = a[i]", shapes={"h": "m"})
    assert statuses(scatter) == {"i": "unknown"}
    assert not xb.dependences(scatter)[0].certain
    gather = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = h[ix[i]]", shapes={"h": "m"})
    assert statuses(gather) == {"i": "parallel"}


def test_pairs_are_given_in_present_and_original_loops_at_any_size():
    found = xb.dependences(xb.split_iname(xb.interchange(wave(), "t", "i"), "i", 4))
    for edge in found:
        pairs = found.pairs(edge, {"n": 10**6}, limit=30, window={"t": (5, 9)})
        assert len(pairs) == 30
        for pair in pairs:
            source, sink = pair.original_source, pair.original_sink
            assert (sink["t"] - source["t"], sink["i"] - source["i"]) == (1, -1)
            assert source["i"] == 4 * pair.source["i_outer"] + pair.source["i_inner"]
            assert 5 <= source["t"] <= 9


def test_many_statements_on_one_array_give_few_edges():
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "\n".join(["a[i] = 2*a[i] + 1"] * 200))
    found = xb.dependences(kernel)
    assert 199 <= len(found) <= 4 * 200
    assert found.parallel_loops == ("i",)


@pytest.mark.parametrize("seed", range(60))
def test_parallel_loops_and_violations_agree_with_enumeration(seed):
    rng = random.Random(seed)
    indices = ["i, j", "i, j", "i+1, j", "i, j+1", "j, i", "i, 0", "0, j", "i+j, 1"]
    pool = [(rng.choice("ab"), rng.choice(indices)) for _ in range(3)]
    body = [(rng.choice(pool), rng.choice(pool)) for _ in range(rng.randint(1, 4))]
    text = "\n".join(f"{w[0]}[{w[1]}] = 3*{r[0]}[{r[1]}] + 1" for w, r in body)
    kernel = xb.make_kernel("{[i,j]: 0<=i,j<3}", f"for i, j\n{text}\nend")
    events = [
        (i, j, (array, eval(index, {"i": i, "j": j})), writes)
        for i, j in itertools.product(range(3), repeat=2)
        for write, read in body
        for (array, index), writes in ((read, False), (write, True))
    ]
    distances = {
        (b[0] - a[0], b[1] - a[1])
        for a, b in itertools.combinations(events, 2)
        if a[2] == b[2] and (a[3] or b[3])
    }
    found = xb.dependences(kernel)
    assert found.loops["i"].parallel == all(di == 0 for di, _ in distances)
    assert found.loops["j"].parallel == all(di or not dj for di, dj in distances)
    swapped = xb.dependences(xb.interchange(kernel, "i", "j"))
    assert bool(swapped.violated) == any(di > 0 > dj for di, dj in distances)


def test_something_that_is_no_kernel_is_refused():
    with pytest.raises(xb.Error, match="takes a kernel"):
        xb.dependences("a[i] = 1")


def test_tagging_the_loop_of_a_realized_reduction_is_a_violation():
    kernel = xb.realize_reduction(xb.make_kernel("{[i,k]: 0<=i,k<8}", "o[i] = sum(k, a[i,k])"))
    assert not xb.dependences(xb.tag_inames(kernel, "i:l.0")).violated
    assert xb.dependences(xb.tag_inames(kernel, "k:l.0")).violated


def test_reordering_what_hands_no_value_on_is_no_violation():
    scratch = xb.make_kernel("{[i]: 0<=i<n}", "<> s = a[i]\no[i] = s*s")
    assert not xb.dependences(xb.reverse(scratch, "i")).violated
    total = xb.make_kernel("{[i]: 0<=i<4}", "s[0] += a[i]")
    assert not xb.dependences(xb.tag_inames(total, "i:vec")).violated


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("<> p = 2*i\no[p] = a[i]", "privatizable"),
        ("<> p = i//2\no[p] = a[i]", "sequential"),
        ("o[i << 1] = a[i]", "parallel"),
        ("s[0] ^= int32(a[i])", "reduction"),
        ("s[0] = a[i] if a[i] > s[0] else s[0]", "reduction"),
    ],
)
def test_indices_and_updates_in_other_words(text, status):
    assert statuses(xb.make_kernel("{[i]: 0<=i<n}", text)) == {"i": status}
