"""`lmfe-heal serve` on transformers, with scripted logits: our own fields, the bounds and the faults."""

import json
import queue
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx2
import openai
import pytest

from integrations.conformance_openai import TOOLS, Person
from integrations.serving import NAME, Obedient, running
from integrations.transformers.models import tiny_model
from lmfe_heal import JsonSchemaParser
from lmfe_heal.cli import main, models, serve
from lmfe_heal.integrations.transformers import wrap
from lmfe_heal.parsers.public.base import recognizer_of
from lmfe_heal.serving.descriptions import describe
from lmfe_heal.serving.openai import bodies, exchange
from tests.support import sources

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # So says the client of /v1/completions.

ADA = '{"name": "Ada", "born": 1815}'
THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    "{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)


def saying(text):
    return [{"role": "user", "content": f"«{text}»"}]


def with_schema(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


@pytest.fixture(scope="module")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(sources.SMOLLM2)


@pytest.fixture(scope="module")
def model(smollm2):
    return Obedient(smollm2)


@pytest.fixture(scope="module")
def wrapper(model, tokenizer):
    return wrap(tiny_model(model), tokenizer, asynchronous=True)


@pytest.fixture(scope="module")
def url(wrapper):
    with running(wrapper, max_requests=4, max_tokens=900, max_body_bytes=1 << 20) as url:
        yield url


@pytest.fixture(scope="module")
def client(url):
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as client:
        yield client


@pytest.fixture(scope="module")
def http(url):
    with httpx2.Client(base_url=url, timeout=30) as http:
        yield http


@pytest.fixture
def chat(client):
    return partial(client.chat.completions.create, model=NAME)


@pytest.fixture
def complete(client):
    return partial(client.completions.create, model=NAME)


def wait_for_requests(http, count):
    deadline = time.monotonic() + 30
    while http.get(http.base_url.join("/health")).json()["requests"] != count:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def opened(url, body, *, missing=0):
    """A connection that has sent a request for a completion, or nearly all of one."""
    data = json.dumps(body).encode()
    connection = socket.create_connection(("127.0.0.1", httpx2.URL(url).port), timeout=30)
    head = f"POST /v1/completions HTTP/1.1\r\nHost: test\r\nContent-Length: {len(data) + missing}\r\n\r\n"
    connection.sendall(head.encode() + data)
    return connection


def test_a_prompt_that_stops_inside_a_token_is_healed(complete, tokenizer):
    prompt = "«information»\ninform"
    reply = complete(prompt=prompt, echo=True)
    assert reply.choices[0].text == "«information»\ninformation"
    assert reply.usage.prompt_tokens == len(tokenizer.encode(prompt))


def test_a_chat_with_a_limit_of_one_token_gets_that_token(chat):
    assert chat(messages=saying("yes please"), max_tokens=1).choices[0].message.content == "yes"


def test_several_prompts_each_get_n_choices_in_order(complete, tokenizer):
    prompts = ["«one»\n", "«two»\n"]
    ids = [tokenizer.encode(prompt) for prompt in prompts]
    for given in (prompts, ids):
        reply = complete(prompt=given, n=2, extra_body={"heal": 0})
        assert [choice.text for choice in reply.choices] == ["one", "one", "two", "two"]
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (sum(map(len, ids)), 4)


def test_special_tokens_are_read_on_request_in_a_raw_prompt_and_never_in_a_message(wrapper, chat, complete):
    def tokens_in(call, **request):
        return call(max_tokens=1, **request).usage.prompt_tokens

    assert tokens_in(complete, prompt="<|im_end|>") > 1
    assert tokens_in(complete, prompt="<|im_end|>", extra_body={"special_tokens": True}) == 1
    with (
        running(wrapper, special_tokens=True) as url,
        openai.OpenAI(base_url=url, api_key="unused") as client,
    ):
        assert tokens_in(client.completions.create, model=NAME, prompt="<|im_end|>") == 1
    assert tokens_in(chat, messages=saying("<|im_end|>")) > tokens_in(chat, messages=saying("a")) + 3


def test_a_token_budget_closes_the_output(client):
    parse = partial(client.chat.completions.parse, model=NAME, messages=saying(ADA), response_format=Person)
    with pytest.raises(openai.LengthFinishReasonError):
        parse(max_tokens=5)
    request = {"messages": saying('["a", "b", "c", "d"]'), "response_format": with_schema({"type": "array"})}
    reply = client.chat.completions.create(
        model=NAME, max_tokens=6, extra_body={"on_limit": "close"}, **request
    )
    [choice] = reply.choices
    assert json.loads(choice.message.content)[0] == "a" and reply.usage.completion_tokens <= 6
    assert (choice.finish_reason, choice.lmfe_heal["finish_reason"]) == ("stop", "closed")


def test_quotes_and_confidence_come_with_each_requests_own_source(chat):
    quote = {"type": "string", "x-quote": True}
    schema = with_schema({"type": "object", "properties": {"who": quote}, "required": ["who"]})
    for source in ("Ada wrote it.", "It was Ada."):
        extra = {"source": source, "confidence": True}
        reply = chat(messages=saying('{"who": "Ada"}'), response_format=schema, extra_body=extra)
        field = reply.choices[0].lmfe_heal["fields"]["/who"]
        assert source[slice(*field["span"])] == "Ada" and field["probability"] > 0.9


def test_any_parser_can_be_sent_as_data(complete):
    parser = describe(recognizer_of(JsonSchemaParser(Person, max_whitespace=0)))
    prompt = '«{"name":"Ada","born":1815}»\n{"name":"A'
    [choice] = complete(prompt=prompt, extra_body={"structured_outputs": {"parser": parser}}).choices
    assert (choice.text, choice.lmfe_heal["text"]) == ('da","born":1815}', '{"name":"Ada","born":1815}')


@pytest.mark.parametrize("stream", [False, True])
def test_a_continued_message_gives_only_what_is_new(chat, stream):
    messages = [*saying(ADA), {"role": "assistant", "content": ADA[:12]}]
    request = {"messages": messages, "response_format": with_schema(Person.model_json_schema())}
    reply = chat(**request, stream=stream, extra_body={"continue_final_message": True})
    parts = [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]
    assert "".join(part.content or "" for part in parts) == ADA[12:]
    assert chat(**request).choices[0].message.content == ADA


def test_the_clients_own_accumulator_rebuilds_parallel_calls_of_n_choices(client):
    calls = [{"name": "weather", "arguments": {"city": city}} for city in ("Rome", "Paris")]
    text = "Wait.\n" + "\n".join(f"<tool_call>\n{json.dumps(call)}\n</tool_call>" for call in calls)
    with client.chat.completions.stream(model=NAME, messages=saying(text), tools=TOOLS, n=2) as stream:
        choices = stream.get_final_completion().choices
    assert [(choice.finish_reason, choice.message.content) for choice in choices] == [
        ("tool_calls", "Wait.")
    ] * 2
    for choice in choices:
        made = choice.message.tool_calls
        assert [json.loads(call.function.arguments) for call in made] == [call["arguments"] for call in calls]
        assert made[0].id != made[1].id


def test_reasoning_is_apart_from_the_content(model, tokenizer, monkeypatch):
    monkeypatch.setattr(tokenizer, "chat_template", THINKING)
    request = {"model": NAME, "messages": saying(f"<think>She was.</think>{ADA}"), "response_format": Person}
    with (
        running(wrap(tiny_model(model), tokenizer, asynchronous=True)) as url,
        openai.OpenAI(base_url=url, api_key="unused") as client,
    ):
        with client.chat.completions.stream(**request) as stream:
            replies = [stream.get_final_completion(), client.chat.completions.parse(**request)]
        switch = {"chat_template_kwargs": {"enable_thinking": False}}
        hasty = client.chat.completions.parse(**request, extra_body=switch).choices[0].message
    for reply in replies:
        assert (reply.choices[0].message.reasoning_content, reply.choices[0].message.content) == (
            "She was.",
            ADA,
        )
    assert hasty.parsed and not getattr(hasty, "reasoning_content", None)


def test_a_bias_changes_the_choice_but_lifts_no_mask(complete, tokenizer):
    bias = {tokenizer.encode(word)[0]: 100 for word in ("two", "six")}
    extra = {"structured_outputs": {"choice": ["one", "two"]}}
    assert complete(prompt="«»\n", logit_bias=bias, extra_body=extra).choices[0].text == "two"


def test_fields_that_ask_for_nothing_are_taken(http):
    idle = {
        "user": "ada",
        "store": False,
        "logprobs": False,
        "audio": None,
        "tools": [],
        "stop": [],
        "top_k": -1,
    }
    reply = http.post("chat/completions", json={"messages": saying("Hi"), "tool_choice": "none", **idle})
    assert reply.json()["choices"][0]["message"]["content"] == "Hi"


def _showing(*parts):
    return {"messages": [{"role": "user", "content": parts}]}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"logprobs": True}, "logprobs: this server does not support"),
        ({"guided_json": {}}, "guided_json: this server does not support"),
        ({"stream_options": {"other": True}}, "stream_options.other"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "narrator", "content": "?"}]}, "messages.0.role"),
        ({"messages": saying("word " * 1100)}, "context_length"),
        ({"messages": saying("word " * 100_000)}, "the prompt is too long"),
        (_showing({"type": "image_url", "image_url": {"url": "cat.png"}}), "opens no URL or file"),
        (_showing({"type": "image", "path": "cat.png"}), "messages.0.content.0.type"),
        (_showing(*[{"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}] * 9), "8 images"),
        ({"n": 33}, "n: "),
        ({"max_tokens": 901}, "900 tokens at most"),
        ({"max_tokens": 5, "max_completion_tokens": 6}, "they differ"),
        ({"logit_bias": {"49152": 1}}, "0 to 49151"),
        ({"stop": [""]}, "stop"),
        ({"tool_choice": "required"}, "no tools"),
        ({"continue_final_message": True}, "not the assistant's"),
        ({"add_generation_prompt": False}, "add_generation_prompt"),
        ({"chat_template_kwargs": {"chat_template": "{{ 1 }}"}}, "chat_template"),
        ({"response_format": {"type": "json_schema"}}, "go together"),
        ({"response_format": with_schema({"$ref": "person.json"})}, "person.json"),
        ({"response_format": {"type": "json_object"}, "structured_outputs": {"regex": "a"}}, "not both"),
        ({"structured_outputs": {"grammar": "%import .other.A\nstart: A"}}, "can't import"),
        ({"structured_outputs": {"regex": "Hi!"}, "stop": "i"}, "before it was complete"),
        ({"structured_outputs": {"regex": "x{900}"}, "on_limit": "close", "max_tokens": 2}, "too few"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_request_gets_a_400_that_says_why(http, fields, words, stream):
    reply = http.post("chat/completions", json={"messages": saying("Hi"), "stream": stream} | fields)
    assert reply.status_code == 400 and words in reply.json()["error"]["message"]


@pytest.mark.parametrize(
    "body",
    [
        *(b"", b"[]", b'{"prompt": "\xff"}', b'{"prompt": "\\ud800"}', b"[" * 10_000),
        *(b'{"prompt": "", "top_p": NaN}', b'{"prompt": [-1]}', b'{"prompt": [[1], [49152]]}'),
        *(b'{"prompt": "a", "suffix": "b"}', b'{"prompt": "a", "logprobs": 0}'),
    ],
    ids=lambda body: repr(body[:40]),
)
def test_a_malformed_body_gets_a_400(http, body):
    reply = http.post("completions", content=body)
    assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")


def test_other_faults_are_in_openais_form_too(http):
    replies = [
        http.get("nowhere"),
        http.get("completions"),
        http.post("completions", content=b" " * (1 << 20 | 1)),
        http.post("completions", content=iter([b" " * (1 << 19)] * 3)),  # With no length given.
    ]
    assert [reply.status_code for reply in replies] == [404, 405, 413, 413]
    assert all(reply.json()["error"].keys() == {"message", "type", "param", "code"} for reply in replies)


def test_the_api_key_guards_all_but_the_health(wrapper):
    with running(wrapper, api_key="secret") as url, httpx2.Client(base_url=url) as http:
        assert http.get(url.replace("v1", "health")).status_code == 200
        for key, status in [
            (b"", 401),
            (b"Bearer secre", 401),
            (b"Bearer \xe9", 401),
            (b"Bearer secret", 200),
        ]:
            headers = {"Authorization": key} if key else {}
            assert http.get(f"models/{NAME}", headers=headers).status_code == status
            assert http.post("completions", json={"prompt": "a"}, headers=headers).status_code == status


def test_a_full_server_gives_a_429_until_clients_leave(url, http, complete, model):
    endless = {"prompt": "«ENDLESS»", "max_tokens": 900}
    with ExitStack() as connections:
        for options in ({}, {"stream": True}, {"n": 20}):
            connections.enter_context(opened(url, endless | options))
        connections.enter_context(opened(url, endless, missing=1))
        wait_for_requests(http, 4)
        with pytest.raises(openai.RateLimitError) as refused:
            complete(prompt="«Hi»\n")
        assert refused.value.response.headers["Retry-After"]
    wait_for_requests(http, 0)
    assert complete(prompt="«Hi»\n").choices[0].text == "Hi"
    before = model.steps
    complete(prompt="«Hi»\n", max_tokens=1, extra_body={"heal": 0})
    assert model.steps == before + 2  # Its token and its end. No other row is left.


def test_a_client_that_stops_sending_loses_its_place(url, monkeypatch):
    monkeypatch.setattr(exchange, "PATIENCE", 0.01)
    with opened(url, {"prompt": "a"}, missing=1) as connection:
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize("fault", ["FAULT", "NAN"])
def test_a_fault_of_the_model_fails_only_its_own_request(complete, fault):
    with complete(prompt="«ENDLESS»\n", max_tokens=900, stream=True) as other:
        assert next(other).choices[0].text == " on"
        with pytest.raises(openai.InternalServerError):
            complete(prompt=f"«{fault}»\n")
        with pytest.raises(openai.APIError, match="the server failed"):
            list(complete(prompt=f"«{fault}»\n", stream=True))
        assert {next(other).choices[0].text for _ in range(30)} == {" on"}


def test_the_command_serves_on_loopback_and_finishes_its_requests_on_sigterm(wrapper, monkeypatch):
    def use():
        url = reports.get(timeout=60).split()[-1]
        with ExitStack() as stack:
            stack.callback(signal.raise_signal, signal.SIGTERM)  # Even after a failure.
            client = openai.OpenAI(base_url=url, api_key="secret")
            chunks = client.completions.create(model="mine", prompt="«ENDLESS»\n", max_tokens=80, stream=True)
        with client:
            return url, [chunk.choices[0].finish_reason for chunk in chunks]

    reports = queue.SimpleQueue()
    monkeypatch.setattr(serve, "report", reports.put)
    monkeypatch.setattr(models, "load_async", lambda *_: wrapper)
    with ThreadPoolExecutor() as pool:
        used = pool.submit(use)
        assert main(["serve", "--port", "0", "--api-key", "secret", "--served-model-name", "mine"]) == 0
    url, reasons = used.result()
    assert url.startswith("http://127.0.0.1:") and reasons == [None] * 79 + ["length"]


def test_extract_runs_against_it(url, tmp_path, capsys):
    records, schema = tmp_path / "people.jsonl", tmp_path / "person.json"
    records.write_text(json.dumps({"text": f"«{ADA}»"}))
    schema.write_text(json.dumps(Person.model_json_schema()))
    options = ["--schema", str(schema), "--prompt", "{text}", "--max-tokens", "50", "--no-describe"]
    assert main(["extract", str(records), *options, "--server", url]) == 0
    assert json.loads(capsys.readouterr().out)["value"] == json.loads(ADA)


def test_a_port_in_use_is_reported_before_the_model_loads(url, capsys):
    assert main(["serve", "--port", str(httpx2.URL(url).port), "--model", "./nowhere"]) == 1
    assert "can't listen on 127.0.0.1" in capsys.readouterr().err


def test_a_slow_compilation_holds_up_no_other_request(complete, monkeypatch):
    def build(*arguments):
        meanwhile.append(complete(prompt="«Hi»\n", timeout=30).choices[0].text)
        return real(*arguments)

    meanwhile, real = [], bodies.structured_parser
    monkeypatch.setattr(bodies, "structured_parser", build)
    assert complete(prompt="\n", extra_body={"structured_outputs": {"regex": "a"}}).choices[0].text == "a"
    assert meanwhile == ["Hi"]
