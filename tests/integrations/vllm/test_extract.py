"""`lmfe-heal extract --server`, against a mock server."""

import json
import threading

import pytest

from integrations.predictors import Scripted, spell
from lmfe_heal.cli import main

NUMBERS = list(range(10, 16))


@pytest.fixture
def server(serve, smollm2, pauses):
    return serve(Scripted(smollm2, *(f"Say {number} now: {number}" for number in NUMBERS)))


@pytest.fixture
def extract(server, tmp_path):
    source, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    source.write_text("".join(f'{{"n": {number}}}\n' for number in NUMBERS))

    def run(*options):
        task = ["--prompt", "Say {n} now: ", "--regex", "[0-9]{2}", "--no-chat", "--no-describe"]
        status = main(["extract", str(source), *task, "-o", str(output), "--server", server.url, *options])
        lines = map(json.loads, output.read_text().splitlines() if output.exists() else [])
        return status, [int(line["value"]) if "value" in line else line["error"] for line in lines]

    return run


@pytest.fixture
def number_in(smollm2):
    """None for a request that only tries the server."""
    return lambda body: next((n for n in NUMBERS if b"%d" % n in spell(smollm2, body["prompt"])), None)


def test_results_keep_their_order_and_a_slow_record_holds_up_no_request(server, extract, number_in):
    last_came = threading.Event()

    def hold_the_first(body):
        if number_in(body) == NUMBERS[-1]:
            last_came.set()
        return 400 if number_in(body) == NUMBERS[0] and not last_came.wait(30) else None

    server.mishap = hold_the_first
    assert extract("--concurrency", "2", "--batch-size", "2") == (0, NUMBERS)


def test_an_outage_stops_the_run_and_writes_off_no_record(server, extract, number_in, capsys):
    def go_down(body):
        if number_in(body) == 13:
            server.mishap = lambda body: 503
            return 503

    server.mishap = go_down
    assert extract("--concurrency", "1", "--retries", "1") == (1, NUMBERS[:3])
    assert "answered 503" in capsys.readouterr().err
    server.mishap, server.bodies = lambda body: None, []
    assert extract() == (0, NUMBERS)
    assert {*map(number_in, server.bodies)} == {None, 13, 14, 15}


@pytest.mark.parametrize(("mishap", "words"), [(500, "500"), (400, "refused"), ("silence", "silent")])
def test_a_record_that_alone_keeps_failing_is_written_off(server, extract, number_in, mishap, words):
    server.mishap = lambda body: mishap if number_in(body) == 12 else None
    status, values = extract("--retries", "0", "--timeout", "1" if mishap == "silence" else "60")
    assert (status, values[:2], values[3:]) == (1, NUMBERS[:2], NUMBERS[3:])
    assert words in values[2]


def test_what_would_fail_every_record_writes_none(server, extract, capsys, monkeypatch):
    server.api_key = "sesame"
    assert extract() == (1, []) and "API key" in capsys.readouterr().err
    monkeypatch.setenv("VLLM_API_KEY", "sesame")
    server.has_plugin = False
    assert extract() == (1, []) and "not installed" in capsys.readouterr().err
    server.has_plugin, server.mishap = True, lambda body: 400
    assert extract() == (1, []) and "refused" in capsys.readouterr().err


def test_a_run_is_not_resumed_on_another_model(server, extract, capsys):
    server.api_key = "sesame"
    assert extract("--api-key", "sesame") == (0, NUMBERS)
    server.models[0]["id"] = "other"
    assert extract("--api-key", "sesame") == (1, NUMBERS)
    assert "can't resume" in capsys.readouterr().err


def test_a_servers_option_needs_a_server(capsys):
    assert main(["extract", "in.jsonl", "--prompt", "{n}", "--regex", "a", "--retries", "2"]) == 1
    assert "--retries goes with --server" in capsys.readouterr().err


def test_quotes_come_from_each_record_and_confidence_is_refused(server, tmp_path, capsys):
    (source := tmp_path / "in.csv").write_text("text\nAda\nBo\n")
    task = ["--prompt", "{text}", "--schema", '{"type": "string", "x-quote": true}', "--source", "text"]
    command = ["extract", str(source), *task, "--no-chat", "--on-limit", "close", "--max-tokens", "8"]
    assert main([*command, "--server", server.url]) == 0
    lines = map(json.loads, capsys.readouterr().out.splitlines())
    assert [(line["value"], line["fields"][""]["span"]) for line in lines] == [
        ("Ada", [0, 3]),
        ("Bo", [0, 2]),
    ]
    assert main([*command, "--server", server.url, "--confidence"]) == 1
    out, err = capsys.readouterr()
    assert out == "" and "confidence can't be used" in err
