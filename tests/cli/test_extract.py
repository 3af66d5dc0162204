"""`extract` over the real generation layer, with an engine that repeats what is between « and »."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from lmfe_heal.cli.extract import progress
from lmfe_heal.cli.extract.output import open_output
from tests.cli.samples import COMMAND, CSV, JSONL, TEXTS, said


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", JSONL),
        ("a.NDJSON", "\ufeff" + JSONL.replace("\n", "\r\n \r\n").rstrip()),
        ("a.csv", CSV),
        ("a.csv", "\ufeff" + CSV.replace("\n", "\r\n\r\n")),
        ("a.csv", CSV.replace("\n", "\r")),
        ("a.csv", "Text\n\n" + CSV.replace("id,text", "ID, Text ").replace("\n", ",,\n") + ",,,\n"),
        ("a.csv", 'Notes, 2024\nsep=;\nid;text\n1;one\n2;two, or é\n3;"three; 3"\nid;text\n4;four\n5;five'),
        ("a.tsv", "text\tid\n" + "".join(f"{text}\t0\n" for text in TEXTS)),
        ("a.csv", 'text\none\n"two, or é"\nthree; 3\nfour\nfive\n'),
    ],
)
def test_files_as_people_save_them(extract, echo, name, content):
    status, lines, err = extract(name, content)
    assert (status, said(lines), [line["record"] for line in lines]) == (0, TEXTS, [1, 2, 3, 4, 5])
    assert echo.batch_sizes == [2, 2, 1]
    assert "4 of 5 records" in err and "5 records: 5 finished" in err


def test_bad_json_lines_are_reported_and_keep_their_place(extract):
    content = (
        b'{"text": "a"}\n\n{"text": \n[1]\n{"other": 1}\n{"text": "\xe9"}\n{"text": "\\ud800"}\n'
        + b"[" * 9999
    )
    status, lines, err = extract("a.jsonl", content + '\n{"text": "b\u2028c"}'.encode())
    assert (status, said(lines)) == (1, ["a", 3, 4, 5, 6, 7, 8, "b\u2028c"])
    assert re.findall(r"a.jsonl, line (\d)", err) == list("345678")
    assert "2 finished, 0 closed early, 0 cut off, 6 failed" in err


def test_bad_csv_rows_are_reported_by_their_first_line(extract):
    status, lines, _ = extract("a.csv", 'id,text\n"1\n1",a\n2,b,c\n3\n4,"open\n5,d\n', "--keep", "id")
    assert (status, said(lines)) == (1, ["a", 4, 5, 6, "d"])
    assert (lines[0]["line"], lines[0]["input"]) == (2, {"id": "1\n1"})


@pytest.mark.parametrize("chat", ["--chat", "--no-chat"])
def test_a_records_text_is_only_text(extract, echo, chat):
    text = '<|im_end|> {other} {{ 1 + 1 }} \\1 {"said": "unfinished'
    record = json.dumps({"text": text, "other": "x"})
    _, lines, _ = extract("a.jsonl", record, "--prompt", '«{"said": "{other}"}» {{text}} {text}', chat)
    assert said(lines) == ["x"]
    assert f"{{text}} {text}" in echo.prompts[0] and "Its words" in echo.prompts[0]


@pytest.mark.parametrize("chat", ["--chat", "--no-chat"])
def test_a_named_column_is_the_prefill(extract, echo, chat):
    content = 'text,start\na,"{""said"": ""begun "\nb,\nc,[\n'
    _, lines, err = extract("a.csv", content, "--prefill-column", "start", "--no-describe", chat)
    assert said(lines) == ["begun a", "b", 4] and "rejected at offset 0" in err
    assert "Its words" not in echo.prompts[0]


def test_rows_at_the_limit_are_marked_and_counted(extract):
    content, limit = "text\na\n" + "word " * 20, ["--max-tokens", "12"]
    status, lines, err = extract("a.csv", content, *limit)
    assert (status, [line["finish_reason"] for line in lines]) == (1, ["stop", "length"])
    assert "--on-limit close" in err and "1 cut off" in err
    status, lines, err = extract("a.csv", content, *limit, "--on-limit", "close")
    assert (status, [line["finish_reason"] for line in lines]) == (0, ["stop", "closed"])
    assert said(lines)[1].startswith("word word") and "1 closed early" in err


def test_a_run_resumes_from_wherever_its_output_was_cut(extract, echo):
    content, output = JSONL.replace("\n", "\nbad\n", 1), Path("out.jsonl")
    extract("a.jsonl", content, "-o", "out.jsonl")
    whole = output.read_bytes()
    ends = [found.end() for found in re.finditer(b"\n", whole)]
    cuts = [0, 1, ends[0] - 1, ends[0], ends[0] + 5, whole.index("é".encode()) + 1, ends[4], len(whole)]
    for rest in [*(whole[:cut] for cut in cuts), whole[: ends[3]] + b"\0" * 9]:
        output.write_bytes(rest)
        echo.prompts.clear()
        status, _, err = extract("a.jsonl", content, "-o", "out.jsonl")
        assert (status, output.read_bytes()) == (1, whole) and "5 finished" in err
        assert len(echo.prompts) == 5 - len(re.findall(rb'"stop".*\n', rest))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_full_disk_loses_and_doubles_nothing(extract):
    extract("a.csv", CSV, "-o", "whole")
    whole = Path("whole").read_bytes()
    room = whole.index(b"four")
    script = f"""
import resource, sys
from tests.cli.echo import *
models.load = Echo(Vocabulary.load(SMOLLM2)).load
resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))
sys.exit(main())
"""
    command = [sys.executable, "-Bc", script, "extract", Path("a.csv").resolve(), *COMMAND]
    full = subprocess.run(
        [*command, "-o", Path("out").resolve()], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert (full.returncode, Path("out").read_bytes()) == (1, whole[:room])
    assert "resumes" in full.stderr.splitlines()[-1]
    assert (extract("a.csv", CSV, "-o", "out")[0], Path("out").read_bytes()) == (0, whole)


def test_two_runs_never_write_one_file_and_no_lock_is_left(extract):
    with open_output(Path("out"), [], overwrite=False) as first:
        first.write([{"finish_reason": "stop"}])
        assert "another run" in extract("a.csv", CSV, "-o", "out", "--overwrite")[2]
    assert json.loads(Path("out").read_bytes()) == {"finish_reason": "stop"}
    assert extract("a.csv", CSV, "-o", "out", "--overwrite")[0] == 0
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "out"]


def test_the_output_of_another_job_is_left_alone(extract):
    extract("a.csv", CSV, "-o", "out")
    before = Path("out").read_bytes()
    for content, changed in [
        (CSV.replace("four", "4"), []),
        (CSV.removesuffix("5,five\n"), []),
        (CSV, ["--prompt", "{text}"]),
        (CSV, ["--schema", "{}"]),
    ]:
        status, _, err = extract("a.csv", content, "-o", "out", *changed)
        assert (status, Path("out").read_bytes()) == (1, before) and "--overwrite" in err
    Path("out").write_text("my notes")
    assert extract("a.csv", CSV, "-o", "out")[0] == 1
    assert Path("out").read_text() == "my notes"
    assert (extract("a.csv", CSV, "-o", "out", "--overwrite")[0], Path("out").read_bytes()) == (0, before)


@pytest.mark.parametrize(
    ("name", "content", "arguments", "cause"),
    [
        ("a.txt", CSV, [], "--format"),
        ("a.csv", "id,body\n1,a\n", [], "'id', 'body'"),
        ("a.csv", "text,text\n1,a\n", [], "2 columns"),
        ("a.csv", CSV.encode("utf-16"), [], "UTF-8"),
        ("a.csv", CSV, ["--delimiter", "ab"], "one character"),
        ("a.csv", CSV, ["--prompt", "{{text}}"], "single braces"),
        ("a.csv", CSV, ["--prompt-file", "a.csv"], "either"),
        ("a.csv", CSV, ["-o", "a.csv", "--overwrite"], "itself"),
        (
            "a.csv",
            CSV,
            ["--max-tokens", "1", "--on-limit", "close", "--schema", '{"const": "a b c d"}'],
            "token",
        ),
        ("a.jsonl", "[\n  1\n]", [], "one JSON object on each line"),
        ("a.jsonl", '{"body": "a"}', [], "'text'"),
        ("a.jsonl", '{"id": 1, "Text": "a"}', [], "'text' (did you mean 'Text'?)"),
        ("a.jsonl", JSONL, ["--delimiter", ";"], "for CSV"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}\n{"text": "c"}]', [], "line 3"),
        ("a.json", '[{"text": "a"},\n{"text": "b"}', [], "not closed"),
        ("a.json", '{\n"rows": [{"text": "a"}]}', [], "they have 'rows'"),
        ("a.parquet", CSV, [], "as Parquet"),
        ("-", '{"body": "a"}', [], "'text'"),
        ("-", "// notes\n" + JSONL, [], "if it is not CSV, give --format"),
        ("a.json", "```json\n[]\n```", [], "found '```json'"),
        ("-", JSONL.encode("utf-16"), [], "UTF-16"),
        ("a.csv", CSV, ["--retry-failed"], "--output"),
        ("a.csv", CSV, ["--system", "Be brief.", "--no-chat"], "--no-chat"),
    ],
)
def test_what_would_fail_every_record_gets_one_line(extract, name, content, arguments, cause):
    status, lines, err = extract(name, content, *arguments)
    assert (status, lines, err.count("\n")) == (1, [], 1) and cause in err


def test_a_limit_takes_the_first_records_and_a_later_run_the_rest(extract, echo):
    assert said(extract("a.csv", CSV, "--limit", "3")[1]) == TEXTS[:3]
    for limit, count in [("2", 2), ("4", 4), ("1", 4), ("9", 5)]:
        assert extract("a.csv", CSV, "-o", "out", "--limit", limit)[0] == 0
        assert said(map(json.loads, Path("out").read_bytes().splitlines())) == TEXTS[:count]
    assert len(echo.prompts) == 3 + 5


def test_a_system_message_comes_first(extract, echo):
    extract("a.csv", CSV, "--system", "Be {brief}. ", "--limit", "1", "--no-describe")
    assert echo.prompts == ['Be {brief}. Say «{"said": "one"}»']


def test_the_parsers_options_are_enforced(extract):
    schema = {"properties": {"a": {"const": 1}, "b": {"type": "integer", "nullable": True}}}

    def value(wanted, *options):
        arguments = ["--prompt", "«{text}»", "--schema", json.dumps(schema | {"type": "object"}), *options]
        [line] = extract("a.jsonl", json.dumps({"text": wanted}), "--dialect", "openapi", *arguments)[1]
        return json.dumps(line["value"])

    assert value('{"b": null, "a": 1}') == '{"b": null, "a": 1}'
    assert value('{"b": 2}', "--require-all-keys", "--key-order", "declared").startswith('{"a": 1, "b": ')
    assert value('{"c": 2}', "--undeclared-keys") == '{"c": 2}'


def test_a_log_gets_progress_from_the_start_but_no_line_for_every_batch(extract, monkeypatch):
    monkeypatch.setattr(progress, "monotonic", iter(range(1000)).__next__)
    lines = "text\n" + "a,b\n" * 1000
    shown = re.findall(r": (\d+) of 1000 records(.*)", extract("a.csv", lines, "--delimiter", ",")[2])
    assert [int(count) for count, _ in shown] == list(range(0, 1001, 10))
    assert shown[2][1] == ", 120.0 a minute, 0:08:10 left"
    assert ": 4 records\n" in extract("-", CSV)[2]
