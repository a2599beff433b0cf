import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import xfbench as xb
from xfbench.tuning.family import Family
from xfbench.tuning.journal import Journal
from xfbench.tuning.search import Search


def test_starts_come_first_and_every_choice_once():
    families = [Family("f", None, {"x": range(5), "y": "ab"}, [{"x": 3}]), Family("g", None, {})]
    search = Search(families, seed=1)
    choices = []
    while choice := search.ask():
        choices.append(choice)
        search.tell(choice, "device", 1.0 + len(choices) % 3)
    assert search.parameters(choices[0]) == {"x": 3, "y": "a"}
    assert len(choices) == len(set(choices)) == 11


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_the_bottom_of_a_bowl_in_a_small_part_of_the_space(seed):
    search = Search([Family("f", None, dict.fromkeys("wxyz", range(8)))], seed)
    for _ in range(150):
        choice = search.ask()
        search.tell(choice, "device", sum((p - 5) ** 2 for p in choice.positions))
    assert min(search.times["device"].values()) == 0


def test_damage_to_a_journal_costs_only_the_lines_it_touches(tmp_path):
    journal = Journal(tmp_path, "subject")
    for number in range(3):
        journal.append({"seconds": number})
    text = journal.path.read_bytes().replace(b'"seconds": 1', b'"seconds": 7')
    journal.path.write_bytes(b"\xff\x00" + text + b'0badf00d {"seco')
    journal.append({"seconds": 3})
    assert [record["seconds"] for record in Journal(tmp_path, "subject").read()] == [0, 2, 3]


def test_writers_share_a_journal_without_losing_records(tmp_path):
    def write(writer):
        for number in range(200):
            Journal(tmp_path, "subject").append({"id": [writer, number], "pad": "x" * 500})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len(Journal(tmp_path, "subject").read()) == 800


def test_a_journal_that_cannot_be_written_says_so_once(tmp_path):
    (tmp_path / "file").write_text("")
    journal = Journal(tmp_path / "file", "subject")
    with pytest.warns(xb.Notice, match="not being cached"):
        journal.append({})
    with warnings.catch_warnings(action="error"):
        journal.append({})
    assert journal.read() == []
