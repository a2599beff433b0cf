import pytest

import xfbench as xb
from xfbench.ir.steps import phase
from xfbench.sharing.session import Measurement, Session


def original(value=2):
    return xb.make_kernel(
        "{[i,j]: 0<=i,j<n}", f"b[i,j] = {value}*a[j,i]", dtypes={"a": "float32"}, name="flip"
    )


@pytest.fixture
def session():
    session = Session(original(), {"n": 8})
    session.apply(xb.split_iname, "i", 4)
    session.apply(xb.split_iname, "j", 2)
    session.apply(xb.tag_inames, {"i_outer": "g.0"})
    return session


def names(session):
    return [step.name for step in session.kernel.history[1:]]


def test_going_back_and_on_makes_a_branch_and_loses_nothing(session):
    end = session.current
    session.goto(1)
    assert session.line()[-1] is end
    other = session.apply(xb.split_iname, "j", 8)
    assert session.nodes[1].children == [2, other.id]
    assert session.line(0)[-1] is other
    assert session.goto(end.id).kernel is end.kernel


def test_undo_and_redo_stop_at_the_ends(session):
    assert [session.undo().id for _ in range(4)] == [2, 1, 0, 0]
    assert not session.can_undo
    assert [session.redo().id for _ in range(4)] == [1, 2, 3, 3]
    assert not session.can_redo


def test_a_state_reached_again_is_stored_once(session):
    for _ in range(50):
        session.undo()
        session.apply(xb.tag_inames, {"i_outer": "g.0"})
    rebuilt = xb.split_iname(original(), "i", 4)
    assert session.adopt(rebuilt).id == 1
    assert session.kernel is rebuilt
    assert len(session.nodes) == 4


def test_another_original_is_another_root_and_can_be_undone(session):
    session.adopt(xb.split_iname(original(3), "i", 4))
    assert len(session.roots) == 2
    assert session.undo().id == 3


def test_an_edit_replays_the_later_steps(session):
    session.goto(1)
    edited = session.edit(1, {**session.nodes[1].step.arguments, "inner_length": 16})
    assert names(session) == ["split_iname", "split_iname", "tag_inames"]
    assert session.kernel.history[1].arguments["inner_length"] == 16
    assert session.undo().id == 1
    assert session.redo() is edited


def test_the_original_can_be_edited_but_not_deleted(session):
    session.edit(0, original(5).step.arguments)
    assert len(session.kernel.history) == 4
    assert "5*a[" in str(session.kernel)
    with pytest.raises(xb.Error, match="Step 0"):
        session.delete(0)


def test_a_replay_that_fails_names_the_step_and_changes_nothing(session):
    with pytest.raises(xb.Error, match=r"Step 3, tag_inames.*i_outer"):
        session.delete(1)
    assert (session.current.id, len(session.nodes)) == (3, 4)
    session.delete(1, drop_failed=True)
    assert names(session) == ["split_iname"]


def test_the_latest_measurement_is_kept_for_each_device_and_size(session):
    for device, n, median in [("A", 8, 1.0), ("B", 8, 2.0), ("A", 9, 3.0), ("A", 8, 4.0)]:
        session.record(1, Measurement(device, {"n": n}, median))
    assert [m.median for m in session.nodes[1].measurements] == [2.0, 3.0, 4.0]
    assert session.measurement(1, "A", {"n": 9}).median == 3.0
    assert session.measurement(1, "B", {"n": 9}) is None


def test_the_script_rebuilds_the_kernel(session):
    namespace = {}
    exec(session.script("knl"), namespace)
    assert namespace["knl"].fingerprint == session.kernel.fingerprint
    assert 'knl = xb.split_iname(knl, "i", 4)\n' in session.script("knl")


def test_steps_that_come_back_through_a_script_keep_their_phases():
    def steps():
        return xb.split_iname(xb.reverse(original(), "i"), "j", 4)

    with phase("Tune"):
        session = Session(steps())
    session.adopt(steps())
    assert [step.phases for step in session.kernel.history[1:]] == [("Tune",)] * 2
