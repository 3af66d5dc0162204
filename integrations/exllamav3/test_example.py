import runpy
from pathlib import Path

from integrations.exllamav3 import harness


def test_the_example_runs(monkeypatch, capsys, model_folder):
    monkeypatch.setattr("sys.argv", ["example.py", model_folder])
    with harness.on_cpu():
        runpy.run_path(str(Path(__file__).with_name("example.py")))
    assert capsys.readouterr().out == "Person(name='Ada', born=1815)\n"
