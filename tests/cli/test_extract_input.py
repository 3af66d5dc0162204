"""Each kind of input that `extract` reads."""

import io
import json
import random
import sys
from datetime import date
from decimal import Decimal
from itertools import chain, count, islice, repeat
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lmfe_heal import UsageError
from lmfe_heal.cli import main
from lmfe_heal.cli.extract.reading import csv_rows, json_values
from tests.cli.samples import COMMAND, CSV, JSONL, TEXTS, said

RECORDS = [json.loads(line) for line in JSONL.splitlines()]
ARRAY = json.dumps(RECORDS, indent=1, ensure_ascii=False)


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), file := io.BytesIO(), row_group_size=2)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "arguments"),
    [
        ("a.json", ARRAY, []),
        ("a.json", "\ufeff\r\n" + ARRAY.replace("\n", "\r\n") + "\r\n", []),
        ("a.json", json.dumps(RECORDS[:2]) + "[]" + json.dumps(RECORDS[2:]), []),
        ("a.json", JSONL, []),
        ("a.txt", "".join(json.dumps(record, indent=1) for record in RECORDS), ["--format", "json"]),
        ("a.parquet", parquet(RECORDS), []),
        ("-", JSONL, []),
        ("-", ARRAY, []),
        ("-", "\ufeff\n" + CSV, []),
        ("-", "[draft]\n" + CSV, ["--format", "csv"]),
        ("-", parquet(RECORDS), ["--format", "parquet"]),
    ],
    ids=count(),
)
def test_each_format_gives_the_same_results(extract, name, content, arguments):
    status, lines, _ = extract(name, content, *arguments)
    assert (status, said(lines)) == (0, TEXTS)


def test_a_run_on_a_pipe_resumes(extract, echo):
    extract("-", CSV, "-o", "out", "--limit", "2")
    assert extract("-", CSV, "-o", "out")[0] == 0 and len(echo.prompts) == 5
    assert said(map(json.loads, Path("out").read_bytes().splitlines())) == TEXTS


@pytest.mark.parametrize(
    ("start", "record"), [("", '{"text": "a"}\n'), ("[", '{"text": "a"},'), ("text\n", "a\n")]
)
def test_an_endless_pipe_is_read_only_as_far_as_needed(extract, monkeypatch, capsys, start, record):
    class Endless(io.RawIOBase):
        pieces = iter([start + record, *[record * 100] * 2000])

        def readable(self):
            return True

        def readinto(self, buffer):
            piece = next(self.pieces).encode()  # Raises, rather than end the input.
            buffer[: len(piece)] = piece
            return len(piece)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Endless())))
    assert main(["extract", "-", *COMMAND, "--limit", "3"]) == 0
    assert said(map(json.loads, capsys.readouterr().out.splitlines())) == ["a"] * 3


def test_an_array_reads_as_json_does_wherever_its_pieces_end(monkeypatch):
    monkeypatch.setattr(json_values, "_LEAST_READ", 1)
    rng = random.Random(0)
    items = [{"a": '"],\n\\é'}, {"b": [{"c": None}, True]}, {}, 1.5e-20, -12345, "}", [1], {"n": 2.5e30}]
    for _ in range(300):
        data = rng.choices(items, k=rng.randrange(6))
        text = json.dumps(data, indent=rng.choice([None, 0]))
        size = rng.randrange(1, 9)
        records = json_values.read_json(text[start : start + size] for start in range(0, len(text), size))
        assert [None if each.fault else each.values for each in records] == [
            item if isinstance(item, dict) else None for item in data
        ]


def test_an_arrays_records_have_their_lines(extract):
    _, lines, err = extract("a.json", '\n[\n{"text": "a"}, 7,\n\n{\n"text": "b"},\n{"id": 1}]')
    assert ([line["line"] for line in lines], said(lines)) == ([3, 3, 5, 7], ["a", 3, "b", 7])
    assert "a.json, line 7: the record has no field 'text'" in err


def test_what_is_never_closed_is_not_read_to_the_end(monkeypatch):
    monkeypatch.setattr(json_values, "LARGEST_VALUE", 100)
    with pytest.raises(UsageError, match="does not end within"):
        list(json_values.read_json("a" * 99 if index else '[{"a": "' for index in count()))
    monkeypatch.setattr(csv_rows, "LARGEST_VALUE", 1000)
    lines = chain(["text\n", '"open\n'], repeat("a\n", 5000))
    first, second = islice(csv_rows.read_csv(lines, ["text"], None), 2)
    assert "not closed" in first.fault and (second.line, second.values) == (3, {"text": "a"})
    assert len(list(lines)) > 4000


def test_parquets_types_become_json(extract, echo):
    record = {"note": {"text": "a"}, "day": date(2024, 1, 2), "sum": Decimal("19.90"), "gap": float("nan")}
    content = parquet([record, record | {"note": None}])
    prompt = '«{"said": "{note.text} {day} {sum}"}»'
    _, lines, err = extract("a.parquet", content, "--prompt", prompt, "--keep", "gap")
    assert (said(lines), lines[0]["input"]) == (["a 2024-01-02 19.90", 2], {"gap": None})
    assert "a.parquet, row 2" in err
    assert "did you mean 'day'" in extract("a.parquet", content, "--prompt", "{days}")[2]
    assert "--format parquet" in extract("-", content)[2]


def test_a_folder_may_hold_the_parts_of_a_table(extract):
    Path("a.parquet").mkdir()
    for name, data in {"1": parquet(RECORDS[:3]), "2": parquet(RECORDS[3:]), "_SUCCESS": b""}.items():
        Path("a.parquet", name).write_bytes(data)
    assert said(extract("a.parquet", None)[1]) == TEXTS


def test_parquet_without_pyarrow_names_the_extra(extract, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    assert "lmfe-heal[parquet]" in extract("a.parquet", "")[2]
    assert "lmfe-heal[parquet]" in extract("a.csv", CSV, "-o", "out.parquet")[2]
    assert not Path("out.parquet").exists()


def test_each_file_of_a_folder_is_a_record(extract, echo):
    files = {
        "b.txt": "\ufefftwo é\r\n".encode(),
        "a.md": b"one",
        "c/d": b"three\n\n",
        "e.txt": "é".encode("cp1252"),
        "f.pdf": b"%PDF-1.4 ... \0",
        ".hidden": b"no",
        "Thumbs.db": b"no",
    }
    Path("notes/c").mkdir(parents=True)
    for name, data in files.items():
        Path("notes", name).write_bytes(data)
    for _ in range(2):  # The results lie in the folder too.
        status, _, _ = extract("notes", None, "-o", "notes/0.jsonl")
        lines = [json.loads(line) for line in Path("notes/0.jsonl").read_bytes().splitlines()]
        assert (status, said(lines), len(echo.prompts)) == (1, ["one", "two é", "three", 1, 1], 3)
    assert [line["input"]["path"] for line in lines] == ["a.md", "b.txt", "c/d", "e.txt", "f.pdf"]
    assert "code page" in lines[3]["error"] and "not text" in lines[4]["error"]
    assert f"{Path('notes/e.txt')}: " in extract("notes", None)[2]
    assert "did you mean 'text'" in extract("notes", None, "--prompt", "{txt}")[2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,txet\n1,a\n", "(did you mean 'txet'?); the header on line 1 has 'id', 'txet'"),
        ("Notes, 2024\n\nid;Texts\n1;a, b, c, d\n2;e\n", "(did you mean 'Texts'?); the header on line 3 has"),
        ("Tickets,,\n\nid,body,day\n1,a;b;c;d;e,2\n2,b,3\n3,c,4\n4,test,5\n", "'text'; the header on line 3"),
        ("id\tbody\n1\ta, b, c\n2\td\n", "'text'; the header on line 1 has 'id', 'body'"),
        ("txt\nHello, Ada\nBye, Ada\n", "(did you mean 'txt'?); the header on line 1 has 'txt'"),
        ("body\na\nb, c\nd\n", "'text'; the header on line 1 has 'body'"),
    ],
)
def test_a_mistyped_column_gets_the_nearest_name_and_the_headers_line(extract, content, message):
    status, _, err = extract("a.csv", content)
    assert status == 1 and message in err


def test_the_file_behind_stdin_is_never_the_output(extract, monkeypatch):
    Path("a.csv").write_text(CSV, encoding="utf-8")
    with open("a.csv") as file:
        monkeypatch.setattr(sys, "stdin", file)
        assert main(["extract", "-", *COMMAND, "-o", "a.csv", "--overwrite"]) == 1
    assert Path("a.csv").read_text(encoding="utf-8") == CSV


def test_a_deep_record_fails_alone(extract):
    content = "".join(f'{{"text": "a", "id": {"[" * depth}1.0{"]" * depth}}}\n' for depth in (600, 190))
    _, _, err = extract("a.jsonl", content, "--keep", "id", "-o", "out.csv")
    assert "line 1: the record is nested too deeply" in err and "1 finished" in err
