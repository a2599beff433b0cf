import json
import os
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

import xfbench as xb
from tests.sharing import kernels
from xfbench.cli import lab, main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def recipes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    xb.save(kernels.busy_session(), "proved.xf.json")
    xb.save(kernels.refuted(), "refuted.xf.json")
    xb.save(kernels.unknown(), "unknown.xf.json")
    Path("broken.xf.json").write_text('{"format": "xfbench recipe",\n oops')


@pytest.mark.parametrize(
    ("names", "code"),
    [
        ("proved", 0),
        ("refuted", 1),
        ("broken", 2),
        ("missing", 2),
        ("unknown", 3),
        ("unknown proved", 3),
        ("unknown refuted proved", 1),
        ("refuted broken", 2),
    ],
)
def test_exit_codes_tell_refuted_from_unknown_from_broken(recipes, capsys, names, code):
    files = [f"{name}.xf.json" for name in names.split()]
    assert main(["check", "--no-run", "--json", *files]) == code
    reports = json.loads(capsys.readouterr().out)["files"]
    assert [report["status"] for report in reports] == names.replace("missing", "broken").split()


@pytest.mark.device
def test_check_runs_on_the_device_and_gives_the_witness(recipes, capsys):
    assert main(["check", "--json", "proved.xf.json", "refuted.xf.json"]) == 1
    good, bad = json.loads(capsys.readouterr().out)["files"]
    assert (good["check"]["ok"], bad["check"]["ok"]) == (True, False)
    assert bad["first_bad_step"] == 2
    assert bad["proof"]["findings"][0]["array"] == "u"
    assert main(["check", "proved.xf.json", "--sizes", "n=5,m=3", "--sizes", "l=2"]) == 0
    assert "matches the reference" in capsys.readouterr().out


def test_without_the_device_a_proved_recipe_is_broken_and_a_refuted_one_refuted(recipes, capsys):
    assert main(["check", "--device", "nonesuch", "proved.xf.json"]) == 2
    assert "nonesuch" in capsys.readouterr().out
    assert main(["check", "--device", "nonesuch", "refuted.xf.json"]) == 1


@pytest.mark.device
def test_bench_takes_sizes_from_the_recipe_or_the_command_line(recipes, capsys):
    assert main(["bench", "proved.xf.json", "--json", "--sizes", "l=20"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["sizes"] == {"n": 32, "m": 16, "l": 20}
    assert report["median"] > 0
    assert main(["bench", "refuted.xf.json", "--unsafe", "--json"]) == 0
    assert set(json.loads(capsys.readouterr().out)["sizes"]) == {"n", "m"}
    assert main(["bench", "proved.xf.json", "--sizes", "nn=4"]) == 2
    assert main(["bench", "refuted.xf.json", "--sizes", "n=9,m=9"]) == 1
    assert main(["bench", "refuted.xf.json", "--sizes", "n=9,m=9", "--unsafe"]) == 0


def test_a_bug_does_not_exit_as_a_refutation_does(recipes, capsys, monkeypatch):
    monkeypatch.setattr("xfbench.sharing.export", None)
    assert main(["export", "proved.xf.json", "k.py"]) == 2
    assert "TypeError" in capsys.readouterr().err


def test_export(recipes, capsys):
    assert main(["export", "proved.xf.json", "mm.cl", "--launcher"]) == 0
    assert capsys.readouterr().out == "Wrote mm.cl\nWrote mm_launcher.py\n"
    assert main(["export", "broken.xf.json", "mm.py"]) == 2
    assert "broken.xf.json: line 2, column 2" in capsys.readouterr().err


@pytest.mark.device
def test_devices(capsys):
    assert main(["devices", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["works"]


@pytest.mark.device
@pytest.mark.both_drivers
def test_demo():
    command = [sys.executable, "-m", "xfbench", "demo", "--sizes", "Nel=100"]
    printed = subprocess.check_output(command, cwd=ROOT, text=True)
    assert re.search(r"Proof: proved.*Check: .*matches.*Time: .*GFLOP/s", printed, re.S)


@pytest.mark.parametrize(
    "words", ["", "check", "check a --sizes n", "bench a --timeout nan", "demo --what"]
)
def test_a_malformed_command_line_is_refused(words):
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    assert stop.value.code == 2


def test_the_course_is_copied_and_a_students_work_is_kept(tmp_path):
    folder = lab.course_folder(str(tmp_path / "course"))
    first, second = sorted(folder.iterdir())[:2]
    first.write_text("my answers")
    second.unlink()
    lab.course_folder(str(folder))
    assert first.read_text() == "my answers"
    assert second.read_bytes() == (ROOT / "examples" / second.name).read_bytes()
    with pytest.raises(xb.Error, match="Name another"):
        lab.course_folder(str(first))


def test_lab_keeps_its_token_and_listens_on_loopback(tmp_path):
    names = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR")
    environment = os.environ | {name: str(tmp_path / name) for name in names}
    command = [sys.executable, "-m", "xfbench", "lab", tmp_path / "c", "--no-browser"]
    with socket.create_server(("127.0.0.1", 0)) as unused:
        command += ["--port", str(unused.getsockname()[1])]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with psutil.Popen(command, cwd=ROOT, env=environment, stderr=subprocess.PIPE, text=True) as p:
        try:
            pattern = re.compile(r"(http://127.0.0.1:\d+)/lab\?token=(\w+)")
            address, token = next(filter(None, map(pattern.search, p.stderr))).groups()
            while not (open_ports := [c for c in p.net_connections() if c.status == "LISTEN"]):
                time.sleep(0.1)
            assert [f"http://{c.laddr.ip}:{c.laddr.port}" for c in open_ports] == [address]
            with direct.open(f"{address}/api/contents?token={token}") as reply:
                assert "01_dg_divergence.ipynb" in reply.read().decode()
            with pytest.raises(urllib.error.HTTPError, match="403"):
                direct.open(f"{address}/api/contents")
        finally:
            p.kill()
