"""`vllm serve` on SmolLM2, with OpenAI's client, `wrap`, `extract`, the example and the manual's page."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from integrations import conformance_real, processes
from integrations.conformance_openai import *  # noqa: F403
from lmfe_heal import GenerationError
from lmfe_heal.cli import main
from lmfe_heal.integrations.vllm import ServerError, wrap

# OpenAI's client says so of completions, which vLLM still serves.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

KEY = "unused"  # What the shared tests send.
SCHEDULER = "lmfe_heal.integrations.vllm.Scheduler"
YEAR = {"type": "object", "properties": {"born": {"type": "integer"}}, "required": ["born"]}

test_the_same_prompts = conformance_real.test_the_same_prompts_and_schemas_give_valid_healed_output
test_streaming = conformance_real.test_a_real_model_streams_typed_values
test_own_settings = conformance_real.test_each_row_has_its_own_schema_and_healing_on_a_real_model
test_closing = conformance_real.test_a_real_model_closes_a_record_within_the_limit
test_thinking = conformance_real.test_a_real_model_thinks_within_its_budget_and_then_answers


@pytest.fixture(scope="module")
def url(model_folder, tmp_path_factory):
    options = (
        f"--served-model-name smol --api-key {KEY} --dtype float32 "
        "--enforce-eager --max-model-len 1024 --max-num-seqs 8 --max-num-batched-tokens 1024 "
        "--max-logprobs -1 --kv-cache-memory-bytes 134217728 --gpu-memory-utilization 0.1 "
        f"--scheduler-cls {SCHEDULER} --enable-auto-tool-choice --tool-call-parser hermes "
        '--override-generation-config {"min_p":0.5}'
    )
    arguments = ["-m", "vllm.entrypoints.cli.main", "serve", model_folder, *options.split()]
    log = tmp_path_factory.mktemp("server") / "log"
    with processes.server(arguments, log, LMFE_HEAL_LIMITS='{"max_pattern_length": 1000}') as url:
        yield url


@pytest.fixture(scope="module")
def real(url):
    return wrap(url, api_key=KEY)


@pytest.fixture
def base_url(url):
    return f"{url}/v1"


@pytest.fixture
def model_name():
    return "smol"


def ask(client, extra=None, **arguments):
    body = {"vllm_xargs": {f"lmfe_heal_{name}": value for name, value in arguments.items()}, **(extra or {})}
    return client.completions.create(model="smol", prompt="Year: ", temperature=0, extra_body=body).choices


def test_a_plain_client_passes_a_schema_in_a_chat(client):
    [choice] = client.chat.completions.create(
        model="smol",
        messages=[{"role": "user", "content": "Ada was born in 1815. Answer in JSON."}],
        temperature=0,
        max_tokens=20,
        stop=["<|im_end|>"],
        extra_body={"vllm_xargs": {"lmfe_heal_schema": json.dumps(YEAR), "lmfe_heal_budget": 20}},
    ).choices
    assert (json.loads(choice.message.content)["born"], choice.finish_reason) == (1815, "stop")


def test_bad_requests_among_good_ones(client):
    with ThreadPoolExecutor(4) as pool:
        good = pool.submit(ask, client, {"n": 2, "temperature": 1}, regex="[0-9]{6}")
        refused = pool.submit(ask, client, schema='{"type": "text"}')
        failed = pool.submit(ask, client, {"bad_words": ["7"]}, regex="1-7")
        free = pool.submit(ask, client, {"max_tokens": 3})
    assert [bool(re.fullmatch("[0-9]{6}", choice.text)) for choice in good.result()] == [True, True]
    assert free.result()[0].finish_reason == "length"
    with pytest.raises(openai.BadRequestError, match="schema at #"):
        refused.result()
    with pytest.raises(openai.InternalServerError):
        failed.result()


def test_a_fault_raises_from_a_plain_clients_stream(client):
    body = {"vllm_xargs": {"lmfe_heal_regex": "1-7"}, "bad_words": ["7"]}
    with pytest.raises(openai.APIError):
        list(client.completions.create(model="smol", prompt="a", stream=True, extra_body=body))


def test_beam_search_is_refused(client):
    with pytest.raises(openai.BadRequestError, match="beam search"):
        ask(client, {"use_beam_search": True, "max_tokens": 1}, regex="a")
    with pytest.raises(openai.BadRequestError, match="beam search"):
        ask(client, {"use_beam_search": True, "max_tokens": 1, "structured_outputs": {"regex": "a"}})


def test_the_masks_of_standard_requests_are_ours(client):
    """None of vLLM's own backends has lookaheads, or checks a tool's arguments unless it is strict."""
    [choice] = ask(client, {"structured_outputs": {"regex": "(?!1|2)[0-9]{2}"}})
    assert re.fullmatch("[03-9][0-9]", choice.text)
    schema = {"properties": {"n": {"enum": [6, 7], "not": {"const": 6}}}, "required": ["n"]}
    [choice] = client.chat.completions.create(
        model="smol",
        messages=[{"role": "user", "content": "Six."}],
        tools=[{"type": "function", "function": {"name": "f", "parameters": schema}}],
        tool_choice={"type": "function", "function": {"name": "f"}},
        temperature=0,
        max_tokens=60,
    ).choices
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"n": 7}


def test_wrap_does_not_take_the_servers_min_p(real, client):
    settings = {"max_tokens": 1, "temperature": 2.0, "seed": 0}
    theirs = client.completions.create(model="smol", prompt="1, 2, 3,", n=6, **settings).choices
    ours = real.generate_batch(["1, 2, 3,"] * 6, heal=0, **settings)
    assert len({choice.text for choice in theirs}) == 1 < len({result.text for result in ours})


def test_wrap_hears_of_refusals_and_faults(real, url):
    with pytest.raises(GenerationError, match="MAX_PATTERN_LENGTH = 1000"):
        real.generate("a", re.compile("a" * 1001))
    [failed] = real.generate_batch(["a"], re.compile("1-7"), bad_words=["7"])
    assert (failed.text, type(failed.error)) == ("1-", GenerationError)
    with pytest.raises(ServerError, match="API key"):
        wrap(url)


def test_extract(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("people.csv").write_text("text\nAda was born in 1815.\nGrace was born in 1906.\n")
    Path("year.json").write_text(json.dumps(YEAR))
    options = ["--schema", "year.json", "--prompt", "Who is this? {text}", "--server", url, "--api-key", KEY]
    assert main(["extract", "people.csv", *options, "-o", "out.jsonl"]) == 0
    lines = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert [line["value"] for line in lines] == [{"born": 1815}, {"born": 1906}]


def test_the_manuals_page(url, monkeypatch):
    monkeypatch.setenv("VLLM_URL", url)
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    page = Path(__file__).parents[2] / "docs" / "vllm.md"
    blocks = re.findall(r"^```python\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)
    assert blocks
    exec("\n".join(blocks), {"__name__": "__main__"})


def test_the_example(model_folder):
    command = [sys.executable, Path(__file__).with_name("example.py"), model_folder]
    assert "Person(name='Ada', born=1815)\n" in subprocess.check_output(command, text=True)
