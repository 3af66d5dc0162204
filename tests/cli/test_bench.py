import json

from lmfe_heal.cli import bench, main
from tests.support.sources import mistral_file


def test_times_each_start_and_leaves_the_users_cache_alone(capfd, monkeypatch, tmp_path):
    monkeypatch.setenv("LMFE_HEAL_CACHE_DIR", str(tmp_path))
    assert main(["bench", str(mistral_file()), "--no-peers", "--json"]) == 0
    (report,) = json.loads(capfd.readouterr().out)
    assert report["tokens"] == 32000
    assert [run["start"] for run in report["runs"]] == ["cold", "warm", "pieces"]
    for run in report["runs"]:
        assert run["total"] > (run["load"] or 0) + run["set_up"] + run["first_mask"] > 0
    assert not list(tmp_path.iterdir())


def test_the_table_shows_a_peer_that_failed(capsys):
    times = {"load": None, "set_up": 0.02, "first_mask": 0.001, "step": 0.000004, "total": 0.025}
    runs = [
        {"engine": "one", "start": "pieces", **times},
        {"engine": "two", "start": "pieces", "error": "[b]"},
    ]
    bench._print_table({"source": "x", "tokens": 32000, "runs": runs})
    lines = capsys.readouterr().out.splitlines()
    assert lines[2].split() == ["one", "pieces", "-", "20.0", "1.0", "0.004", "25.0"]
    assert lines[-1] == "two failed: '[b]'"


def test_a_bad_source_gets_one_line(capfd, tmp_path):
    (tmp_path / "tokenizer.json").write_text("{")
    assert main(["bench", str(tmp_path / "tokenizer.json")]) == 1
    output = capfd.readouterr()
    assert not output.out
    assert len(output.err.splitlines()) == 1
    assert "tokenizer.json" in output.err
