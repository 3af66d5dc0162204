import functools
import io
import json
import os
import re
import subprocess
import sys

import pytest

from lmfe_heal.cli import main, models
from tests.support.sources import GPT2

ADA = 'The mathematician Ada was born in 1815. {"name": "Ad'
SCHEMA = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "born": {"type": "integer"}},
    "required": ["name", "born"],
}
TYPES = """
from pydantic import BaseModel, field_validator
print("a notice")

class Person(BaseModel):
    name: str
    born: int

class Modern(Person):
    @field_validator("born")
    def is_recent(cls, year):
        raise ValueError("too early")
"""
load_once = functools.cache(models.load)


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "load", load_once)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "people.py").write_text(TYPES)

    def run(*arguments):
        return main(arguments), *capsys.readouterr()

    yield run
    sys.modules.pop("people", None)


def test_generate_prints_the_whole_document_and_nothing_else(cli, tmp_path):
    (tmp_path / "person.json").write_text(json.dumps(SCHEMA))
    status, out, _ = cli("generate", ADA, "--schema", "person.json")
    assert (status, json.loads(out)) == (0, {"name": "Ada", "born": 1815})


def test_a_users_validator_gets_one_line(cli):
    status, out, err = cli("generate", ADA + 'a", "born": 181', "--schema", "people:Modern")
    assert (status, json.loads(out)["born"]) == (1, 1815)
    assert re.fullmatch(r"a notice\nlmfe-heal: .*Modern.born.*too early\n", err)


def test_a_regex_with_a_named_prefill(cli):
    status, out, _ = cli("generate", "Call me on 555-01", "--regex", r"\d{3}-\d{4}", "--prefill", "555-01")
    assert status == 0 and re.fullmatch(r"555-01\d\d\n", out)


def test_in_a_chat_the_prefill_starts_the_answer(cli):
    question = "What is the capital of France?"
    assert cli("generate", question, "--chat", "--regex", "Paris|Parma", "--prefill", "Par")[:2] == (
        0,
        "Paris\n",
    )


def test_a_cut_off_output_says_so_and_fails_only_under_a_constraint(cli):
    status, out, err = cli("generate", "print('Hel", "--max-tokens", "1")
    assert (status, out) == (0, "lo\n") and "cut off" in err
    status, _, err = cli("generate", ADA, "--schema", json.dumps(SCHEMA), "--max-tokens", "1")
    assert status == 1 and "cut off" in err


def test_closing_and_explaining(cli):
    options = ["--schema", json.dumps(SCHEMA), "--max-tokens", "8", "--on-limit", "close", "--explain"]
    status, out, err = cli("generate", ADA, *options)
    assert (status, json.loads(out).keys()) == (0, {"name", "born"}) and "closed early" in err
    assert re.search(r"healed 'Ad'.*% +\$\.name", err) and re.search(r"^'born' +forced", err, re.M)


def test_extract_on_a_real_model(cli, tmp_path):
    (tmp_path / "a.csv").write_text("text\nAda was born in 1815.\nGrace was born in 1906.\n")
    status, out, _ = cli(
        "extract", "a.csv", "--prompt", "{text}", "--schema", "people:Person", "--max-tokens", "30"
    )
    assert (status, [json.loads(line)["value"]["born"] for line in out.splitlines()]) == (0, [1815, 1906])


def test_the_demo(cli):
    status, out, _ = cli("demo")
    assert status == 0
    assert "Person(name='Grace Hopper', born=1906, city='New York')" in out
    assert re.search(r"with healing +print\('Hello", out)
    assert re.search(r"without healing +print\('Hel(?!lo)", out)


def test_heal_lists_the_candidates(cli):
    status, out, _ = cli("heal", "print('Hel", "--tokenizer", GPT2, "--mode", "1")
    assert status == 0
    assert """kept:       "print('"\npending:    'Hel'\n""" in out
    assert re.findall(r"^ +(\d+)  'Hel", out, re.M) == ["12621", "15496", "22087", "28254", "47429"]


def test_heal_shows_markup_and_control_characters_as_text(cli):
    _, out, _ = cli("heal", "[bold]:smile:\x1b[31m[/x] a", "--limit", "2")
    assert r"'[bold]:smile:\x1b[31m[/x]'" in out
    assert re.search(r"and \d+ more", out)


@pytest.mark.parametrize("source", ["saved.json", "people:Person", "people.py:Person", json.dumps(SCHEMA)])
def test_each_way_to_name_a_schema(cli, tmp_path, source):
    (tmp_path / "saved.json").write_text(json.dumps(SCHEMA, indent=2), encoding="utf-8-sig", newline="\r\n")
    status, out, _ = cli("heal", '{"bo', "--schema", source, "--mode", "1")
    assert status == 0
    assert "'born'" in out
    assert "'book'" not in out and "notice" not in out


def test_a_prompt_on_stdin_as_windows_saves_it(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("é\r\nprint('Hel".encode("utf-8-sig"))))
    assert cli("heal", "-") == cli("heal", "é\nprint('Hel")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["generate"], "PROMPT"),
        (["generate", "a", "--max-tokens", "0"], "max-tokens"),
        (["generate", "a", "--engine", "steam"], "steam"),
        (["generate", "a", "--heal", "[/x]"], "[/x]"),
        (["generate", "a", "--regex", "("], "position"),
        (["generate", "a", "--regex", "a", "--schema", "{}"], "not both"),
        (["generate", "a", "--schema", "missing.json"], "missing.json"),
        (["generate", "a", "--schema", "."], "directory"),
        (["generate", "a", "--schema", "{,}"], "JSON"),
        (["generate", "a", "--schema", "utf16.json"], "UTF-8"),
        (["generate", "a", "--schema", "nobody:Person"], "nobody"),
        (["generate", "a", "--schema", "os:Person"], "Person"),
        (["generate", "a", "--schema", "os:path"], "module"),
        (["generate", "a", "--model", "./missing"], "missing"),
        (["generate", "a", "--model", "."], "can't load"),
        (["generate", "a", "--regex", "a+", "--prefill", "b"], "prefill"),
        (["generate", '{"born": "x', "--schema", json.dumps(SCHEMA)], "offset 9"),
        (["generate", "a", "--temperature", "nan"], "temperature"),
        (["heal", "a", "--tokenizer", "people.py"], "people.py"),
        (["heal", "\udcff"], "not text"),
        (["mend"], "mend"),
    ],
)
def test_bad_input_gets_one_line(cli, tmp_path, arguments, cause):
    (tmp_path / "utf16.json").write_text("{}", encoding="utf-16")
    status, out, err = cli(*arguments)
    assert status != 0 and out == ""
    assert err.count("\n") == 1 and cause in err


def test_version_names_the_kernel_and_imports_no_engine():
    command = [sys.executable, "-X", "importtime", "-m", "lmfe_heal", "--version"]
    done = subprocess.run(
        command, env=os.environ | {"LMFE_HEAL_KERNEL": "python"}, capture_output=True, text=True, check=True
    )
    assert re.fullmatch(r"lmfe-heal [\d.]+ \(Python kernel.*\)\n", done.stdout)
    assert not re.search(r"\| +(torch|transformers|exllamav2)$", done.stderr, re.M)
