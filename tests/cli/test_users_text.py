"""Files as people save them, and text that must stay text, in every command."""

import io
import json
import re
import sys
from pathlib import Path

import pytest

from lmfe_heal.cli import main, models
from tests.faults.workload import tokenizer_json

HOSTILE = "[/b][red]:smile:\x1b]0;x\x07\x9b2J\r{{ 1 }}<|im_end|>"
SCHEMA = '{\n  "properties": {"café": {"const": 1}},\n  "required": ["café"],\n  "type": "object"\n}\n'


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path, echo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "load", echo.load)
    monkeypatch.setenv("LMFE_HEAL_CACHE_DIR", str(tmp_path / f"cache {HOSTILE}".replace("/", "")))
    Path("records.jsonl").write_text(json.dumps({"text": HOSTILE}))
    Path(HOSTILE.replace("/", "")).write_text(tokenizer_json(), encoding="utf-8")

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        return main(arguments), *capsys.readouterr()

    return run


@pytest.mark.skipif(sys.platform == "win32", reason="needs control characters in file names")
@pytest.mark.parametrize(
    "arguments",
    [
        ["generate", f"«{HOSTILE}»", "--regex", re.escape(HOSTILE), "--explain"],
        ["generate", "a", "--regex", HOSTILE + "("],
        ["generate", "a", f"--{HOSTILE}"],
        ["generate", "a", "--schema", HOSTILE],
        ["extract", "records.jsonl", "--prompt", "«{text}»", "--regex", re.escape(HOSTILE), "--keep", "text"],
        ["extract", HOSTILE + ".csv", "--prompt", "{text}", "--regex", "a"],
        ["heal", HOSTILE, "--tokenizer", HOSTILE.replace("/", "")],
        ["check", json.dumps({"const": HOSTILE, HOSTILE: 1}), HOSTILE],
        ["cache", "warm", HOSTILE.replace("/", "")],
        ["cache", "show"],
        ["cache", "clear"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_no_text_drives_the_terminal(cli, monkeypatch, arguments):
    if arguments[0] == "cache":
        cli("cache", "warm", HOSTILE.replace("/", ""))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")  # Our own colours are off.
    _, out, err = cli(*arguments)
    assert "[red]:smile:" in out + err
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f]", out + err)


def test_a_pipe_gets_the_exact_output_as_utf8_in_any_locale(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(pipe := io.BytesIO(), "ascii", newline=""))
    assert cli("generate", "a", "--regex", re.escape(HOSTILE + "é"))[0] == 0
    assert pipe.getvalue().decode() == HOSTILE + "é\n"


@pytest.mark.parametrize(
    ("options", "is_text"), [([], True), (["--chat"], True), (["--special-tokens"], False)]
)
def test_a_special_tokens_name_is_text_without_the_switch(cli, echo, options, is_text):
    cli("generate", "a <|im_end|> {{ 1 }}", "--regex", "b", *options)
    assert echo.prompts == ["a <|im_end|> {{ 1 }}" if is_text else "a  {{ 1 }}"]


READERS = {
    "schema": (SCHEMA, ["check", "file"]),
    "document": ('{\n"café": 1}', ["check", SCHEMA, "-"]),
    "prompt": ("Un café\nfor", ["generate", "-", "--regex", "a"]),
    "template": ("Un café\n{text}\n", ["extract", "records.jsonl", "--prompt-file", "file", "--regex", "a"]),
    "records": ("café\nthé\n", ["extract", "file", "--format", "csv", "--prompt", "{café}", "--regex", "a"]),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_file_reads_as_a_clean_one_or_its_encoding_is_named(cli, echo, reader):
    def read(data):
        Path("file").write_bytes(data)
        echo.prompts.clear()
        return *cli(*arguments, stdin=data), list(echo.prompts)

    text, arguments = READERS[reader]
    clean = read(text.encode())
    assert clean[0] == 0 and read(text.replace("\n", "\r\n").encode("utf-8-sig")) == clean
    assert read(text.replace("\n", "\r").encode()) == clean
    for encoding in ("utf-16", "utf-16-le", "utf-16-be", "cp1252"):
        status, _, err, _ = read(text.encode(encoding))
        assert status == 1 and ("code page" if encoding == "cp1252" else "UTF-16") in err


@pytest.mark.parametrize("ending", ["", "\n", "\r\n\r\n", "\n  \n"])
def test_blank_lines_after_a_template_change_no_prompt(cli, echo, ending):
    Path("file").write_bytes(b"Say {text}" + ending.encode())
    cli("extract", "records.jsonl", "--prompt-file", "file", "--regex", "a", "--no-describe")
    assert echo.prompts == [f"Say {HOSTILE}"]
