"""What may be given as `--schema`."""

import json
import random
from decimal import Decimal
from pathlib import Path

import pytest
import yaml

from lmfe_heal import UsageError
from lmfe_heal.cli import main, models
from lmfe_heal.cli.yaml_schema import yaml_to_json

SCHEMA = """# A country
type: object
properties:
  on: &country {enum: [NO, no, 2024-01-01, 12:30]}
  200: *country
required: [on]
"""


@pytest.fixture
def cli(capsys, monkeypatch, tmp_path, echo):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "load", echo.load)
    Path("a.jsonl").write_text(json.dumps({"text": '{"on": "NO"}'}))
    return lambda *arguments: (main(arguments), *capsys.readouterr())


@pytest.mark.parametrize("name", ["a.yaml", "a.YML", "no-suffix"])
def test_yaml_works_in_every_command(cli, name):
    Path(name).write_text(SCHEMA, encoding="utf-8-sig", newline="\r\n")
    assert cli("check", name, '{"on": "no", "200": "2024-01-01"}')[0] == 0
    assert cli("check", name, '{"on": false}')[0] == 1
    assert cli("generate", '«{"on": "12:30"}»', "--schema", name, "--prefill", "")[1] == '{"on": "12:30"}\n'
    assert '"value": {"on": "NO"}' in cli("extract", "a.jsonl", "--prompt", "«{text}»", "--schema", name)[1]
    assert cli("heal", '{"on": "20', "--schema", name)[0] == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[yes, No, on, OFF, y, 010, 1_000, 1:30, 2001-12-14, =]", None),
        ("[1e3, 1E-2, +1, .5, -1., 19.90, 0x1F, 0o17]", "[1e3, 0.01, 1, 0.5, -1, 19.9, 31, 15]"),
        ("[True, false, ~, null, 'true', '1', !!str 1]", '[true, false, null, null, "true", "1", "1"]'),
        (
            "{1: a, 1.0: b, true: c, null: d, '<<': e}",
            '{"1":"a", "1.0":"b", "true":"c", "null":"d", "<<":"e"}',
        ),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: [*a, {x: 3, z: 3}]}", '[{"x":1,"y":1}, {"x":1,"y":2,"z":3}]'),
        ("---\nmaximum: 12345678901234567.89\n---\n", '{"maximum": 12345678901234567.89}'),
    ],
)
def test_yaml_is_read_as_its_author_meant(text, expected):
    wanted = text[1:-1].split(", ") if expected is None else json.loads(expected, parse_float=Decimal)
    assert json.loads(yaml_to_json(text, "a"), parse_float=Decimal) == wanted


def test_what_pyyaml_dumps_reads_back_equal():
    rng = random.Random(0)
    leaves = [None, True, 0, -7, 1.5, 1e-20, "", "no", "1", "1.5", "a: b", "é😀\n", "2024-01-01", "~", "<<"]

    def value(depth):
        items = [value(depth - 1) for _ in range(rng.randrange(4))] if depth else None
        keys = rng.sample(leaves[6:], 3)
        return rng.choice([items, dict(zip(keys, items, strict=False))] if depth else leaves)

    for _ in range(100):
        data = [shared := value(3), shared]
        text = yaml.safe_dump(data, default_flow_style=rng.random() < 0.5, allow_unicode=rng.random() < 0.5)
        assert json.loads(yaml_to_json(text, "a")) == data


def bomb(pattern):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {pattern % ', '.join([f'*a{n}'] * 9)}\n" for n in range(20)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "0 YAML documents"),
        ("a: 1\n---\nb: 1", "2 YAML documents"),
        ("a: 1\nb: 2\na: 3", "line 3 .* comes twice"),
        ("a:\n\tb: 1", "line 2"),
        ("[a]: 1", "key must be text"),
        ("a: .inf", "no number"),
        ("a: !!python/name:os.getcwd ''", "!!python"),
        ("a: &a [*a]", "its own anchor"),
        ("a: \0", "unacceptable character"),
        (bomb("[%s]"), "repeat too much"),
        (bomb("{<<: [%s]}"), "repeat too much"),
        (f"a: &a {'x' * 9000}\nb: [{'*a, ' * 1000}]", "repeat too much"),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_yaml_that_is_no_json_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        yaml_to_json(text, "a.yaml")


@pytest.mark.parametrize(
    ("schema", "content", "advice"),
    [
        (r"\d{4}-\d\d", None, "give it as --regex"),
        ("yes|no", None, "give it as --regex"),
        ("[a-z]+" * 99, None, "give it as --regex"),
        ("people.Person", None, "module:Class"),
        ("people.py", "class Person: raise SystemExit", "--schema people.py:Person"),
        ("date.txt", r"\d{4}: .*", "--regex"),
        ("sum.lark", 'start: "1"', "--grammar sum.lark"),
        ("sum", 'start: "1"', "--grammar"),
    ],
    ids=lambda text: str(text)[:20],
)
def test_what_is_no_schema_gets_the_right_flag_or_form(cli, schema, content, advice):
    if content:
        Path(schema).write_text(content)
    status, _, err = cli("extract", "a.jsonl", "--prompt", "{text}", "--schema", schema)
    assert (status, err.count("\n")) == (1, 1) and advice in err


def test_a_reference_may_name_a_file_of_the_registry(cli):
    Path("parts").mkdir()
    Path("parts/a.json").write_text('{"$ref": "year.yaml"}')
    Path("parts/year.yaml").write_text("const: 1815")
    assert "document: 1815" in cli("check", "parts/a.json", "--registry", "parts/year.yaml")[1]
    assert cli("check", "parts/a.json")[0] == 1


def test_a_schemas_option_is_refused_for_a_pattern(cli):
    status, _, err = cli("heal", "a", "--regex", "a", "--max-whitespace", "0")
    assert status == 1 and "--max-whitespace goes with a JSON schema" in err


def test_a_warning_is_one_plain_line(cli):
    schema = '{"properties": {"a": {"type": "string", "maxLenght": 3}}}'
    status, out, err = cli("check", schema)
    assert (status, err, out.count("#/properties/a")) == (0, "", 1) and "maxLength" in out
    for command in (["generate", "«{}»"], ["heal", "a"], ["extract", "a.jsonl", "--prompt", "«{}» {text}"]):
        status, _, err = cli(*command, "--schema", schema)
        [line] = [line for line in err.splitlines() if "maxLen" in line]
        assert status == 0 and line.startswith("lmfe-heal: warning: schema at #/properties/a")


def test_a_quote_takes_its_source_in_every_command(cli):
    quote, source = '{"type": "string", "x-quote": true}', ["--source", "By Ada King"]
    assert cli("generate", '«"Ada"»', "--schema", quote, *source)[1] == '"Ada"\n'
    assert [cli("check", quote, text, *source)[0] for text in ('"Ada King"', '"Ada Byron"')] == [0, 1]
    assert (cli("check", quote)[0], cli("heal", "a", "--schema", quote, *source)[0]) == (0, 0)
    for command in (["generate", "a", "--schema", quote], ["check", quote, '"a"'], ["check", "{}", *source]):
        assert "--source" in cli(*command)[2]


def test_an_older_pydantic_model_is_written_as_json(cli):
    Path("older.py").write_text("from pydantic.v1 import BaseModel\nclass Switch(BaseModel):\n    on: str")
    command = ["extract", "a.jsonl", "--prompt", "«{text}»", "--schema", "older:Switch"]
    assert '"value": {"on": "NO"}' in cli(*command)[1]
    assert cli(*command, "-o", "a.csv")[0] == 0 and "value.on" in Path("a.csv").read_text()


def test_advice_names_the_flag(cli):
    schema = "type: string\nnullable: true"
    assert (
        "--dialect openapi" in cli("check", schema)[1]
        and "--dialect openapi" in cli("heal", "a", "--schema", schema)[2]
    )
    assert cli("check", schema, "null", "--dialect", "openapi")[0] == 0
