"""`--grammar`."""

import pickle
from importlib.resources import files

import pytest

from lmfe_heal.cli import main
from lmfe_heal.cli.inputs import read_grammar
from lmfe_heal.serving import descriptions
from tests.support import sources


@pytest.fixture
def grammar(tmp_path):
    (tmp_path / "tables.lark").write_text('TABLE: "customers" | "orders"')
    path = tmp_path / "query.lark"
    path.write_text('start: "FROM" TABLE\n%import .tables.TABLE\n%ignore /[ \\n]/')
    return path


def test_check_says_where_a_text_leaves_the_grammar(grammar, capsys):
    assert main(["check", "--grammar", str(grammar), "FROM\n ordure"]) == 1
    assert capsys.readouterr().out.splitlines()[-5:] == [
        "A shortest document: FROMorders",
        "The text is rejected at line 2, column 5:",
        "   ordure",
        "      ^",
        "Allowed there: 'e'.",
    ]


def test_check_knows_larks_python_grammar(capsys):
    assert main(["check", "--grammar", str(files("lark") / "grammars" / "python.lark"), "if a:\n  b\n"]) == 0
    assert capsys.readouterr().out.endswith("The text is accepted.\n")


def test_heal(grammar, capsys):
    arguments = ["heal", "FROM ord", "--prefill", "FROM ord", "--tokenizer", sources.GPT2]
    assert main([*arguments, "--grammar", str(grammar)]) == 0
    listed = capsys.readouterr().out
    assert "' orders'" in listed
    assert "' ordinary'" not in listed


@pytest.mark.parametrize("command", [["generate", "Hi"], ["heal", "Hi"], ["extract", "records.jsonl"]])
def test_one_constraint_at_a_time(command, grammar, capsys):
    assert main([*command, "--regex", "a", "--grammar", str(grammar)]) == 1
    assert "--regex or --grammar, not both" in capsys.readouterr().err


def test_imports_are_pickled_with_the_parser_but_not_sent(grammar):
    parser = read_grammar(grammar)
    grammar.with_name("tables.lark").unlink()
    assert pickle.loads(pickle.dumps(parser)).matches(b"FROM orders")
    with pytest.raises(descriptions.NotDataError, match="imports files"):
        descriptions.describe(parser)
