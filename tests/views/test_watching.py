import base64
import gzip
import json
from itertools import accumulate

import pytest
from bs4 import BeautifulSoup

import xfbench as xb
from tests.sharing import kernels


def films(view):
    packed = BeautifulSoup(view._repr_html_(), "html.parser").find("xf-player")["data-films"]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def events(film, name, size):
    (grid,) = (grid for grid in film["grids"] if grid["name"] == name)
    return [(n // size // 3, "rwx"[n // size % 3], n % size) for n in accumulate(grid["events"])]


def test_cells_light_up_in_the_order_of_the_loops():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[j,i] = a[i,j]")
    plain, swapped = films(xb.views.play(k, xb.interchange(k, "i", "j"), {"n": 2}))
    assert events(plain, "a", 4) == [(1, "r", 0), (2, "r", 1), (3, "r", 2), (4, "r", 3)]
    assert events(plain, "b", 4) == [(1, "w", 0), (2, "w", 2), (3, "w", 1), (4, "w", 3)]
    assert [cell for _, _, cell in events(swapped, "i, j", 4)] == [0, 2, 1, 3]
    line, caption, _ = plain["frames"][2]
    assert (plain["lines"][line][1], caption) == ("b[j, i] = a[i, j]", "i = 0, j = 1")


def test_a_group_fills_its_tile_together_and_then_waits():
    (film,) = films(xb.views.play(kernels.staged_matmul(), sizes={"n": 4, "m": 8, "l": 8}))
    fills = [(frame, cell) for frame, kind, cell in events(film, "a_fetch", 32) if kind == "w"]
    assert fills == [(fills[0][0], cell) for cell in range(32)]
    line, caption, _ = film["frames"][fills[0][0] + 1]
    assert film["lines"][line][1].startswith("barrier") and caption.startswith("barrier")


def test_a_counterexample_ends_at_the_read_that_goes_wrong():
    (finding,) = xb.prove(kernels.refuted()).findings
    (film,) = films(xb.views.play(kernels.refuted(), finding=finding))
    grid = film["grids"][film["ending"]["grid"]]
    rows, columns = grid["shape"]
    assert (grid["name"], divmod(film["ending"]["cell"], columns)) == ("u", finding.element)
    read = len(film["frames"]) - 1, "r", film["ending"]["cell"]
    assert read in events(film, "u", rows * columns)


@pytest.mark.parametrize("name", ["lu", "nussinov", "heat-3d", "durbin"])
def test_gallery_kernels_have_films_at_sizes_of_their_own(name):
    example = xb.gallery.get(name)
    for film in films(xb.views.play(example.kernel, example.scheduled)):
        assert len(film["frames"]) > 1 and any(grid["events"] for grid in film["grids"])


def test_the_cache_view_has_each_step_and_says_what_was_simulated():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[j,i] = a[i,j]", dtypes={"a": "float32"})
    view = xb.views.cache(xb.tile(k, "i,j", 16), {"n": 64})
    page = BeautifulSoup(view._repr_html_(), "html.parser")
    assert [row.select("td")[1].text for row in page.table.select("tbody tr")] == ["4,352", "512"]
    assert "simulated at n = 64" in page.text
    assert [svg["aria-label"] for svg in page.select("svg")] == ["Misses on a", "Misses on b"]


def test_of_a_large_constant_number_of_groups_the_first_are_played():
    k = xb.make_kernel("{[i]: 0<=i<n}", "s[0] = sum(i, a[i])", dtypes={"a": "float32"})
    (film,) = films(xb.views.play(xb.parallelize_reduction(k, "i"), sizes={"n": 8}))
    starts = [caption for _, caption, fresh in film["frames"] if fresh]
    assert starts == ["work-group 0 starts", "work-group 1 starts", "the launch starts"]
    assert "Only the first 2 work-groups" in film["remark"]
