"""`extract --server` against `lmfe-heal serve`, which must give what the engine gives in this process."""

import json

import pytest

from integrations.serving import NAME, running
from lmfe_heal.generation.threaded import ThreadedEngine
from lmfe_heal.generation.wrapper import AsyncWrapper
from tests.cli.echo import Echo
from tests.cli.samples import CSV

TYPES = """
from decimal import Decimal
from pydantic import BaseModel
from lmfe_heal import Quote

class Sale(BaseModel):
    said: Quote
    price: Decimal
    count: int = 1
"""
SALE = ["--schema", "sales:Sale", "--prompt", '«{"said": "{text}", "price": 19.90}»']


@pytest.fixture(scope="module")
def url(smollm2):
    with running(AsyncWrapper(ThreadedEngine(Echo(smollm2))), api_key="sesame") as url:
        yield url


@pytest.fixture
def served(extract, url, monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    monkeypatch.setenv("LMFE_HEAL_API_KEY", "sesame")
    (tmp_path / "sales.py").write_text(TYPES)
    return lambda content, *arguments: extract("a.csv", content, "--server", url, *arguments)


@pytest.mark.parametrize(
    ("content", "arguments"),
    [
        (CSV, ["--system", "Be brief.", "--max-tokens", "7"]),
        (
            "text\n<|im_end|>\na b c d e f g",
            ["--no-chat", "--no-describe", "--max-tokens", "9", "--on-limit", "close"],
        ),
        ('text,start\na,"{""said"": ""begun "\nc,[\n', ["--prefill-column", "start"]),
        ('id,text\n1,Ada King\n2,""\n', [*SALE, "--source", "text", "--confidence"]),
        (
            "text\nnull",
            [
                "--schema",
                '{"type": "string", "nullable": true}',
                "--dialect",
                "openapi",
                "--prompt",
                "«{text}»",
            ],
        ),
    ],
)
def test_the_server_gives_the_same_results(extract, served, content, arguments):
    def outcome(status, lines, _):
        return status, [json.dumps(line | {"error": "error" in line}) for line in lines]

    here = extract("a.csv", content, "--model", NAME, *arguments)
    assert "value" in here[1][0] and outcome(*served(content, *arguments)) == outcome(*here)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--api-key", "wrong"], "API key"),
        (["--model", "other"], f"it has {NAME}"),
        (["--tokenizer", "gpt2"], "vLLM"),
        (["--max-tokens", "5000"], "4096 tokens at most"),
    ],
)
def test_what_would_fail_every_record_writes_none(served, arguments, cause):
    status, lines, err = served(CSV, *arguments)
    assert (status, lines) == (1, []) and cause in err
