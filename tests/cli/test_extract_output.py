"""Each format that `extract` writes: what it holds, and that no interruption harms it."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from lmfe_heal.cli import main
from lmfe_heal.cli.extract.output import open_output
from tests.cli.samples import COMMAND, CSV, TEXTS

RELEASED = Path(__file__).with_name("released")
NAMES = ["out.jsonl", "out.csv", "out.parquet"]
LONG = "word " * 12
MIXED = f"id,text\n1,one\n2,{LONG}\n3,{LONG}a\n4,four\n5,{LONG}b\n"
TYPES = """
from decimal import Decimal
from pydantic import BaseModel, Field
from lmfe_heal import Quote

class Item(BaseModel):
    name: str
    price: Decimal

class Order(BaseModel):
    first: Item | None = Field(alias="firstItem")
    items: list[Item] = []
    weight: float = 1.5
    next: "Order | None" = None

class Cited(BaseModel):
    who: Quote
    others: list[Quote] = []
    count: int = 0
"""


def rows(name):
    if name.endswith(".parquet"):
        return pq.read_table(name).to_pylist()
    with open(name, encoding="utf-8", newline="") as file:
        if name.endswith(".jsonl"):
            return [json.loads(line, parse_float=Decimal) for line in file]
        return list(csv.DictReader(file, delimiter="\t" if name.endswith(".tsv") else ",", strict=True))


def said(name):
    return [row.get("value.said") or row.get("value", {}).get("said") for row in rows(name)]


def left_behind():
    return sorted(path.name for path in Path().glob("out.*.*"))


@pytest.fixture
def written(extract, monkeypatch):
    """The rows of a file, for outputs that the model wants to write."""
    Path("orders.py").write_text(TYPES)
    monkeypatch.delitem(sys.modules, "orders", raising=False)

    def run(name, schema, outputs, *options):
        records = "".join(json.dumps({"text": output}) + "\n" for output in outputs)
        schema = schema if isinstance(schema, str) else json.dumps(schema)
        arguments = ["--prompt", "«{text}»", "--schema", schema, "--no-describe", "-o", name, *options]
        status, _, err = extract("a.jsonl", records, *arguments)
        assert status == 0, err
        return rows(name)

    return run


def test_nested_fields_are_dotted_columns_and_nothing_is_left_out(written):
    place = {"properties": {"city": {"type": "string"}, "zip": {"type": "integer"}}}
    schema = {
        "type": "object",
        "properties": {
            "home": {"anyOf": [{"$ref": "#/$defs/place"}, {"type": "null"}]},
            "seen": {"type": "array", "items": {"$ref": "#/$defs/place"}},
            "ok": {"type": "boolean"},
        },
        "$defs": {"place": place | {"type": "object", "additionalProperties": True}},
    }
    outputs = [
        '{"home": null, "ok": false}',
        '{"home": {"city": "Bern", "zip": -3, "x": 1}, "seen": [{"city": "é"}, {"y": 2}]}',
    ]
    first, second = written("out.tsv", schema, outputs)
    values = ["value.home.city", "value.home.zip", "value.seen", "value.ok"]
    assert list(first) == [
        "record",
        "line",
        "finish_reason",
        *values,
        "reasoning",
        "error",
        "text",
        "other",
        "key",
    ]
    assert [first[name] for name in (*values, "other")] == ["", "", "", "false", ""]
    assert [second[name] for name in values] == ["Bern", "-3", '[{"city": "é"}, {"y": 2}]', ""]
    assert json.loads(second["other"]) == {"value": {"home": {"x": 1}}}

    first, second = written("out.parquet", schema, outputs)
    seen = [{"city": "é", "zip": None}, {"city": None, "zip": None}]
    assert [first[name] for name in values] == [None, None, None, False]
    assert [second[name] for name in values] == ["Bern", -3, seen, None]
    assert json.loads(second["other"]) == {"value": {"home": {"x": 1}, "seen": [{"city": "é"}, {"y": 2}]}}


def test_keys_with_dots_never_share_a_column(written):
    schema = {"properties": {"a.b": {}, "a": {"properties": {"b": {}}}}}
    output = '{"a.b": 1, "a": {"b": 2}}'
    assert written("out.csv", schema, [output])[0]["value"] == output


def test_a_cell_that_a_spreadsheet_would_run_stays_text(written):
    formulas = ["=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "\t1", "＝1"]
    plain = ["-19.90", 'a;=1,"b"\r\nc', "1-1", "é"]
    table = written(
        "out.csv", {"type": "string"}, [json.dumps(text, ensure_ascii=False) for text in formulas + plain]
    )
    assert [row["value"] for row in table] == [*(f"'{text}" for text in formulas), *plain]
    assert written("out.tsv", "{}", ["-1"], "--keep", "text")[0]["value"] == "-1"


@pytest.mark.parametrize("name", NAMES)
def test_a_numbers_digits_reach_each_format(written, name):
    numbers = ["12345678901234567.89", "19.90", "-0.10"]
    assert [str(row["value"]) for row in written(name, {"type": "number"}, numbers)] == numbers
    outputs = [f'{{"name": "a", "price": {number}}}' for number in numbers]
    table = written(name, "orders:Item", outputs, "--overwrite")
    assert [row.get("value.price") or row["value"]["price"] for row in table] == numbers


@pytest.mark.parametrize("name", NAMES)
def test_a_records_digits_reach_the_prompt_and_the_output(extract, echo, name):
    extract("a.jsonl", '{"text": 19.90, "id": 12345678901234567.80}', "--keep", "id", "-o", name)
    [row] = rows(name)
    assert (said(name), str(row.get("input.id") or row["input"]["id"])) == (["19.90"], "12345678901234567.80")


def test_a_parquet_column_widens_to_hold_every_value(written):
    numbers, types = ["1", "2e3", str(2**63), "9" * 39], []
    for end in range(2, 5):
        table = written("out.parquet", {"type": "integer"}, numbers[:end])
        assert [int(row["value"]) for row in table] == [int(Decimal(number)) for number in numbers[:end]]
        types.append(str(pq.read_schema("out.parquet").field("value").type))
    assert types == ["int64", "decimal128(38, 0)", "string"]


def test_a_types_columns_go_by_its_aliases_and_stop_where_it_recurs(written):
    output = '{"firstItem": {"name": "a", "price": 1.50}, "next": {"firstItem": null}}'
    [row] = written("out.parquet", "orders:Order", [output])
    assert [row[f"value.{name}"] for name in ("firstItem.price", "items", "weight")] == ["1.50", [], 1.5]
    assert json.loads(row["value.next"])["firstItem"] is None and row["other"] is None


def test_quotes_and_confidence_have_columns(written):
    output = '{"who": "Ada King", "others": ["Bo"]}'
    options = ["--source", "text", "--confidence"]
    [line] = written("out.jsonl", "orders:Cited", [output], *options)
    fields = line["fields"]
    assert [output[slice(*fields[at]["span"])] for at in ("/who", "/others/0")] == ["Ada King", "Bo"]
    assert fields["/count"] == {"is_default": True}
    assert 0 < line["lowest_probability"] == min(fields[at]["probability"] for at in ("/who", "/others/0"))
    for name in ("out.csv", "out.parquet"):
        [row] = written(name, "orders:Cited", [output], *options)
        assert float(row["fields.who.probability"]) == float(fields["/who"]["probability"])
        assert str(row["fields.who.span"]) == str(fields["/who"]["span"])
        assert list(json.loads(row["other"])["fields"]) == ["/others/0"]


def test_a_quote_stands_in_its_own_record(extract):
    schema = ["--schema", '{"type": "string", "x-quote": true}', "--prompt", '«"Ada"» {id}']
    content = '{"id": 1, "body": "By Ada"}\n{"id": 2, "body": "Bo"}\n{"id": 3}\n{"id": 4, "body": ""}'
    status, lines, _ = extract("a.jsonl", content, *schema, "--source", "body")
    assert (status, [line.get("value") for line in lines]) == (1, ["Ada", "Bo", None, None])
    assert lines[0]["fields"] == {"": {"span": [3, 6]}}
    for arguments in (schema, ["--source", "body", "--prompt", "{id}"]):
        status, lines, err = extract("a.jsonl", content, *arguments)
        assert (status, lines) == (1, []) and "--source" in err


def test_csv_resumes_from_wherever_it_was_cut(extract, echo):
    content = 'id,text\n"1\n2,3,stop,""",é\nbad\n"a\n\nb",c\n'
    arguments = ["-o", "out.csv", "--keep", "id"]
    extract("a.csv", content, *arguments)
    whole = Path("out.csv").read_bytes()
    ends = [found.end() for found in re.finditer(b"\n", whole)]
    cuts = {0, 3, whole.index("é".encode()) + 1, *(end - back for end in ends for back in (0, 1))}
    for rest in [*(whole[:cut] for cut in cuts), whole[:9] + b"\0" * 999, whole[: ends[2]] + b"\0" * 9]:
        Path("out.csv").write_bytes(rest)
        echo.prompts.clear()
        assert (extract("a.csv", content, *arguments)[0], Path("out.csv").read_bytes()) == (1, whole)
        assert len(echo.prompts) == 2 - len(re.findall(rb",,,,\w{12}\r\n", rest))


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_table_that_is_not_this_jobs_is_left_alone(extract, name):
    extract("a.csv", CSV, "-o", name)
    ours = Path(name).read_bytes()
    for data, changed in [
        (ours, ["--prompt", "{text}", "--retry-failed"]),
        (ours, ["--keep", "id"]),
        (ours, ["--system", "a"]),
        (ours, ["--no-check-formats"]),
        (ours.replace(b"one", b'o"ne').replace(b'"two', b'two"').removesuffix(b"PAR1"), []),
        (b"my,notes", []),
    ]:
        Path(name).write_bytes(data)
        status, _, err = extract("a.csv", CSV, "-o", name, *changed)
        assert (status, Path(name).read_bytes(), left_behind()) == (1, data, []) and "--overwrite" in err


@pytest.mark.parametrize("name", NAMES)
def test_a_file_with_no_results_takes_another_schema(extract, name):
    extract(
        "a.csv", CSV, "-o", name, "--schema", '{"const": "a b c"}', "--max-tokens", "1", "--on-limit", "close"
    )
    assert rows(name) == [] and (extract("a.csv", CSV, "-o", name)[0], said(name)) == (0, TEXTS)


@pytest.mark.parametrize("name", NAMES)
def test_only_failed_records_run_again(extract, echo, name):
    assert extract("a.csv", MIXED + "6,a,b\n", "-o", name, "--max-tokens", "10")[0] == 1
    before = rows(name)
    os.chmod(name, 0o600)
    echo.prompts.clear()
    status, _, err = extract("a.csv", MIXED + "6,mended\n7,new\n", "-o", name, "--retry-failed")
    assert said(name) == ["one", LONG, f"{LONG}a", "four", f"{LONG}b", "mended", "new"]
    assert (status, len(echo.prompts), left_behind()) == (0, 5, []) and "7 records: 7 finished" in err
    assert (rows(name)[3], os.stat(name).st_mode & 0o777) == (before[3], 0o600)


def test_a_file_stays_locked_when_it_is_replaced(extract):
    extract("a.csv", CSV, "-o", "out.jsonl")
    Path("out.jsonl.pending").touch()
    with open_output(Path("out.jsonl"), [], overwrite=False) as first:
        assert len(list(first.earlier_rows())) == 5
        first.resume()
        assert left_behind() == [] and "another run" in extract("a.csv", CSV, "-o", "out.jsonl")[2]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("name", "is_retry", "moment", "lost"),
    [
        ("out.jsonl", False, "second-batch", 3),
        ("out.csv", False, "second-batch", 3),
        ("out.parquet", False, "second-batch", 3),
        ("out.csv", True, "second-batch", 1),
        ("out.jsonl", True, "before-renaming", 0),
        ("out.parquet", True, "after-renaming", 0),
    ],
)
def test_a_killed_run_loses_and_doubles_nothing(extract, echo, name, is_retry, moment, lost):
    extract("a.csv", MIXED, "-o", f"whole-{name}")
    if is_retry:
        extract("a.csv", MIXED, "-o", name, "--max-tokens", "10")
    retry = ["--retry-failed"] * is_retry
    command = [sys.executable, "-m", "tests.cli.echo", moment, "extract", Path("a.csv").resolve(), *COMMAND]
    killed = subprocess.run([*command, "-o", Path(name).resolve(), *retry], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    assert len(rows(name)) == (5 if is_retry else 0 if name == "out.parquet" else 2)
    echo.prompts.clear()
    assert extract("a.csv", MIXED, "-o", name, *retry)[0] == 0
    assert (rows(name), len(echo.prompts), left_behind()) == (rows(f"whole-{name}"), lost, [])


def test_an_interrupt_leaves_the_results_so_far_in_parquet(extract, echo, monkeypatch):
    def run(rows, options, run=echo.run):
        if echo.batch_sizes:
            raise KeyboardInterrupt
        return run(rows, options)

    monkeypatch.setattr(echo, "run", run)
    assert (extract("a.csv", CSV, "-o", "out.parquet")[0], said("out.parquet")) == (130, TEXTS[:2])


@pytest.mark.parametrize(
    ("records", "name", "arguments"),
    [
        ("records.jsonl", "results.csv", ["--schema", "schema.json"]),
        ("records.jsonl", "results.parquet", ["--schema", "released_parsers:Said"]),
        ("records.csv", "sequence.jsonl", ["--schema", "released_parsers:sequence", "--no-describe"]),
        ("records.csv", "calls.jsonl", ["--schema", "released_parsers:calls", "--max-tokens", "5"]),
        ("records.csv", "regex.jsonl", ["--regex", "[a-z]", "--no-chat"]),
    ],
)
def test_what_the_first_release_wrote_resumes_with_the_same_keys(extract, records, name, arguments):
    """Those files were written by that release, with these arguments. They are never made anew."""
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)
    released = Path(name).read_bytes().splitlines(keepends=True)
    Path(name).write_bytes(released[0] + released[1][:30])
    prompt = '«{"said": "{text}"}» for {price}'
    assert main(["extract", records, "-o", name, "--prompt", prompt, "--keep", "id", *arguments]) == 1
    resumed = Path(name).read_bytes().splitlines(keepends=True)
    assert resumed[0] == released[0]
    assert [json.loads(line)["key"] for line in resumed] == [json.loads(line)["key"] for line in released]
