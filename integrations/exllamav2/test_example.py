import runpy
from pathlib import Path

from integrations.exllamav2 import harness
from lmfe_heal.cli import main


def test_the_example_runs(monkeypatch, capsys, model_folder):
    monkeypatch.setattr("sys.argv", ["example.py", model_folder])
    with harness.on_cpu():
        runpy.run_path(str(Path(__file__).with_name("example.py")))
    assert capsys.readouterr().out == "Person(name='Ada', born=1815)\n"


def test_the_command_line_runs_this_engine(capsys):
    with harness.on_cpu():
        assert main(["generate", "print('Hel", "--regex", "lo|p", "--engine", "exllamav2"]) == 0
    assert capsys.readouterr().out == "lo\n"
