"""Many statements that write one array: the verdict stays right, and the work linear."""

import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups, proved, refuted
from xfbench.analysis import dependence
from xfbench.poly import relations
from xfbench.verify import prove_in_process
from xfbench.verify.core import flow, races, writers
from xfbench.verify.core.conditions import BOUND
from xfbench.verify.core.emitted import schedule
from xfbench.verify.core.model import View
from xfbench.verify.core.sides import Original

LINE = "{[i]: 0<=i<n}"


def one_loop(line, count):
    return kernel(LINE, "\n".join(line.format(s=s) for s in range(count)), "float64")


def sweeps(count, length="n", around=False):
    """Nests that pass a stencil to and fro between two arrays."""
    domains = ["{[t]: 0<=t<m}", *(f"{{[i{s}]: 0<=i{s}<{length}}}" for s in range(count))]
    lines = [f"{'ab'[s % 2]}[i{s}+1] = {'ba'[s % 2]}[i{s}] + 1" for s in range(count)]
    return kernel(domains, "\n".join(["for t", *lines, "end"] if around else lines), "float64")


def with_barriers(count):
    return xb.tag_inames(sweeps(count, 8, True), {f"i{s}": "l.0" for s in range(count)})


SHAPES = {
    "offsets": lambda n: xb.shift(one_loop("a[i+{s}] = a[i+{s}]*b[i]", n), "i", 1),
    "slabs": lambda n: xb.split_iname(one_loop("a[i] = a[i]*b[i] + {s}", n), "i", 4, slabs=(0, 1)),
    "atomics": lambda n: on_groups(one_loop("o[0] += a[i+{s}] {{atomic}}", n), "i"),
    "sweeps": sweeps,
    "barriers": with_barriers,
}


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of what is done for a pair of statements."""
    made = []
    for module, name in [
        *((flow, "_same_cell"), (flow, "_after"), (races, "Conflict")),
        *((schedule, "_keeps_order"), (schedule, "_conflicts"), (dependence, "common_loops")),
    ]:
        own = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, own=own, **k: made.append(1) or own(*a, **k))
    return made


@pytest.mark.parametrize("shape", SHAPES)
def test_a_proof_does_not_try_all_pairs(shape, calls):
    counts = []
    for count in (24, 72):
        calls.clear()
        proved(SHAPES[shape](count))
        counts.append(len(calls))
    assert counts[1] < 4.5 * counts[0]


@pytest.mark.parametrize("shape", ["slabs", "barriers"])
def test_dependences_do_not_try_all_pairs(shape, calls):
    counts = []
    for count in (20, 60):
        calls.clear()
        xb.dependences(SHAPES[shape](count))
        counts.append(len(calls))
    assert counts[1] < 4 * counts[0]


@pytest.mark.parametrize(
    "k",
    [
        one_loop("a[i+{s}] = a[i+3] + 1", 11),
        one_loop("a[2*i+{s}] = a[i+{s}] + 1", 10),
        one_loop("if i > {s}: a[n-i+{s}//3] = a[i] + 1", 10),
        sweeps(20, around=True),
    ],
)
def test_passing_over_writers_changes_no_flow(k, monkeypatch):
    side = Original(k, (*k.sizes, BOUND), View())

    def flows(few):
        monkeypatch.setattr(writers, "FEW", few)
        for scope in side.scopes[::4]:
            found = flow.Flows().of(scope, scope.uses[0].access)
            by_writer = {source.writer: [] for source in found.sources}
            for source in found.sources:
                by_writer[source.writer].append(source.pairs)
            yield {writer: relations.union(pairs) for writer, pairs in by_writer.items()}

    for quick, plain in zip(list(flows(1)), list(flows(100)), strict=True):
        assert quick.keys() == plain.keys()
        assert all(quick[writer].map.is_equal(plain[writer].map) for writer in plain)


def test_ranges_of_writers_are_made_of_few_parts():
    pending = [part for cut in range(1, 200) for part in (range(cut), range(cut, 200))]
    parts = set()
    while pending:
        if len(whole := pending.pop()) > 1 and whole not in parts:
            parts.add(whole)
            first, second = writers._halves(whole)
            assert first
            assert second
            assert [*first, *second] == [*whole]
            pending += [first, second]
    assert len(parts) < 4 * 200


def test_a_fault_among_many_writers_is_found():
    k = one_loop("a[i+{s}] = 2*a[i+{s}] + {s}", 24)
    assert prove_in_process(xb.reverse(k, "i")).status == "refuted"
    refuted(on_groups(k, "i"), "race")


def test_a_domain_of_several_pieces_does_not_multiply(monkeypatch):
    pieces, plain = [], relations.Relation.__init__
    monkeypatch.setattr(
        relations.Relation, "__init__", lambda r, m: pieces.append(m.n_basic_map()) or plain(r, m)
    )
    domain = "{[i,j,k]: 0<=i,j,k<n and (i > 2 implies i mod 2 = 0)}"
    proved(kernel(domain, "o[i] = sum(j, a[i,j]*min(k, a[j,k]))"))
    assert 0 < max(pieces) <= 2 * relations.PIECES
