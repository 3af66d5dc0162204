"""SGLang's server on SmolLM2, with OpenAI's client and the manual's page."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import openai
import pytest

from integrations import conformance_openai as shared
from integrations import processes
from integrations.sglang import cpu_shim

client, chat, complete = shared.client, shared.chat, shared.complete

# The others need fields that only vLLM has, or test the server and not its backend.
test_parse = shared.test_parse_gives_an_instance_of_the_pydantic_model
test_json_object = shared.test_json_object_starts_an_object_whatever_is_asked
test_a_named_tool = shared.test_a_named_tool_is_called_in_a_stream


@pytest.fixture(scope="module")
def base_url(model_folder, tmp_path_factory):
    options = (
        "--served-model-name smol --context-length 1024 --max-total-tokens 2048 --max-running-requests 8 "
        f"--grammar-backend lmfe-heal --tool-call-parser qwen --skip-server-warmup {cpu_shim.OPTIONS}"
    )
    arguments = ["-m", cpu_shim.__name__, "--model-path", model_folder, *options.split()]
    folder = tmp_path_factory.mktemp("server")
    # Over TCP, its processes would meet on every interface.
    meeting = {"SGLANG_DISTRIBUTED_INIT_METHOD_OVERRIDE": (folder / "meeting").as_uri()}
    with processes.server(arguments, folder / "log", SGLANG_TOOL_STRICT_LEVEL="2", **meeting) as url:
        yield f"{url}/v1"


@pytest.fixture
def model_name():
    return "smol"


def test_good_and_bad_requests_together(complete):
    """None of SGLang's own backends has lookaheads."""
    bodies = [
        {"regex": "(?!1|2)[0-9]{3}"},
        {"ebnf": 'root ::= "(" root ")" | "x"'},
        {"regex": "("},
        {"regex": "7", "min_tokens": 2},
        {},
    ]
    with ThreadPoolExecutor(len(bodies)) as pool:
        year, nested, refused, failed, free = (
            pool.submit(complete, prompt="Year: ", max_tokens=8, extra_body=body) for body in bodies
        )
    assert re.fullmatch("[03-9][0-9]{2}", year.result().choices[0].text)
    assert nested.result().choices[0].text in ("x", "(x)", "((x))")
    assert free.result().choices[0].finish_reason == "length"
    with pytest.raises(openai.BadRequestError, match="lmfe-heal"):
        refused.result()
    with pytest.raises(openai.InternalServerError, match="lmfe-heal"):
        failed.result()


def test_a_required_tool_is_called(chat):
    """SGLang's tag allows text after the call, so the reply need not end there."""
    messages = shared.asking("What is the weather in Paris?")
    [choice] = chat(messages=messages, tools=shared.TOOLS, tool_choice="required").choices
    assert json.loads(choice.message.tool_calls[0].function.arguments)["city"] in shared.CITIES


def test_a_structural_tag(chat):
    content = {"type": "json_schema", "json_schema": shared.WEATHER}
    tag = {
        "type": "structural_tag",
        "format": {"type": "tag", "begin": "<a>", "content": content, "end": "</a>"},
    }
    text = chat(messages=shared.asking("Rome?"), response_format=tag).choices[0].message.content
    assert json.loads(re.fullmatch("(?s)<a>(.*)</a>", text)[1])["city"] in shared.CITIES


def test_the_manuals_page(base_url, monkeypatch):
    monkeypatch.setenv("SGLANG_URL", base_url.removesuffix("/v1"))
    page = Path(__file__).parents[2] / "docs" / "sglang.md"
    [block] = re.findall(r"^```python\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)
    exec(block, {"__name__": "__main__"})
