import pytest

from xfbench.cli import lab, main


@pytest.mark.device
def test_the_doctor_tries_everything_and_says_what_to_install(capsys, monkeypatch):
    monkeypatch.setattr(lab, "has_extension", lambda: False)
    assert main(["doctor"]) == 0
    rows = {line[4:15].strip(): line for line in capsys.readouterr().out.splitlines()}
    assert all(
        rows[name].startswith("ok") for name in ("prover", "OpenCL", "C", "timer", "Graphviz")
    )
    assert rows["extension"].startswith("no") and "Node.js" in rows["extension"]
