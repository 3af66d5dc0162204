import runpy
from pathlib import Path


def test_the_example_runs(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["example.py"])
    runpy.run_path(str(Path(__file__).with_name("example.py")))
    assert capsys.readouterr().out == "Person(name='Ada', born=1815)\n"
