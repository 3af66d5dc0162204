import runpy
from pathlib import Path

from integrations.exllamav3 import harness


def test_the_example_runs(monkeypatch, capsys, model_folder):
    monkeypatch.setattr("sys.argv", ["example.py", model_folder])
    with harness.on_cpu():
        runpy.run_path(str(Path(__file__).with_name("example.py")))
    assert capsys.readouterr().out == "Person(name='Ada', born=1815)\n"


def test_the_manuals_page_runs():
    page = Path(__file__).parents[2] / "docs" / "exllamav3.md"
    code = [block.partition("```")[0] for block in page.read_text("utf-8").split("```python\n")[1:]]
    assert code
    with harness.on_cpu():
        exec(compile("".join(code), page, "exec"), {"__name__": "__main__"})
