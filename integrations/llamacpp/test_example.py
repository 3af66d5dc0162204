import runpy
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def _one_thread(monkeypatch):
    """The engine's threads spin as they wait for each other, which takes minutes on busy cores."""
    monkeypatch.setattr("multiprocessing.cpu_count", lambda: 1)


def test_the_example_runs(smollm2_file, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["example.py", str(smollm2_file)])
    runpy.run_path(HERE / "example.py")
    assert capsys.readouterr().out == "Person(name='Ada', born=1815)\n"


def test_the_manuals_page_runs(smollm2_file, tmp_path, monkeypatch):
    page = HERE.parents[1] / "docs" / "llama-cpp.md"
    code = [block.partition("```")[0] for block in page.read_text("utf-8").split("```python\n")[1:]]
    (tmp_path / "model.gguf").symlink_to(smollm2_file)
    monkeypatch.chdir(tmp_path)
    assert code
    exec(compile("".join(code), page, "exec"), {"__name__": "__main__"})
