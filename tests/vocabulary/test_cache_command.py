import pytest
from typer.testing import CliRunner

from lmfe_heal import Vocabulary
from lmfe_heal.cli import cache as command
from lmfe_heal.errors import UsageError
from lmfe_heal.vocabulary.mapped_tree import MappedTree
from tests.support import sources
from tests.vocabulary import samples


def test_the_command_warms_shows_and_clears(tmp_path, cache_folder):
    def run(*arguments):
        return (
            CliRunner().invoke(command.app, arguments, env={"COLUMNS": "300"}, catch_exceptions=False).stdout
        )

    source = tmp_path / "[bold]mine.json"
    samples.byte_level().save(str(source))
    (cache_folder / "keep.txt").touch()
    assert "259 tokens" in run("warm", str(source))
    assert isinstance(Vocabulary.load(source)._tree, MappedTree)
    assert str(source) in run("show")
    assert run() == run("show")
    next(cache_folder.glob("*.vocabulary")).write_bytes(b"x")
    assert "damaged" in run("show")
    run("clear")
    assert [path.name for path in cache_folder.iterdir()] == ["keep.txt"]


def test_warming_says_when_nothing_was_kept(monkeypatch):
    monkeypatch.setenv("LMFE_HEAL_CACHE_MAX_MB", "0")
    with pytest.raises(UsageError, match="could not be cached"):
        CliRunner().invoke(command.app, ["warm", str(sources.mistral_file())], catch_exceptions=False)
