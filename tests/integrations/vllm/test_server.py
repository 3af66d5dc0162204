"""The client, against a mock server. integrations/vllm has the real one."""

import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import interegular
import pytest

from integrations import conformance, conformance_structure
from integrations.conformance import ADA, ADA_REST, Person, scripted  # noqa: F401
from integrations.predictors import Scripted
from lmfe_heal import GenerationError, RegexParser, UnionParser, UsageError, VocabularyError
from lmfe_heal.integrations.vllm import ServerError, wrap
from tests.support.sources import GPT2

test_kinds = conformance.test_each_kind_of_schema_gives_its_kind_of_value
test_split_character = conformance.test_ids_that_stop_inside_a_character
test_last_token = conformance.test_a_document_finished_on_the_last_allowed_token_has_stopped
test_chat = conformance.test_a_chat_gets_the_template_and_its_prefill_from_the_assistant_alone
test_fault = conformance.test_the_engine_is_usable_after_a_fault_in_the_model
test_markers = conformance_structure.test_special_tokens_as_markers_show_in_the_text
test_closing = conformance_structure.test_free_text_that_never_ends_is_closed_on_request


@pytest.fixture
def wrap_predictor(serve):
    return lambda predict: wrap(serve(predict).url)


@pytest.fixture
def server(serve, smollm2, pauses):
    return serve(Scripted(smollm2, ADA + ADA_REST))


def in_turn(*mishaps):
    left = iter(mishaps)
    return lambda body: next(left, None)


def test_a_busy_server_is_tried_again_after_the_pause_that_it_asks_for(server, pauses):
    server.mishap = in_turn(503, 500, 429)
    assert wrap(server.url).generate(ADA, Person).completion == ADA_REST
    assert pauses[0] <= pauses[1] < pauses[2] == 7


@pytest.mark.parametrize("on_limit", ["cut", "close"])
def test_a_broken_stream_goes_on_where_it_was(server, on_limit):
    model = wrap(server.url)
    whole = model.generate(ADA, Person, max_tokens=9, on_limit=on_limit)
    server.mishap = in_turn("cut", "abort", "error event")
    updates = list(model.stream(ADA, Person, max_tokens=9, on_limit=on_limit))
    assert "".join(update.delta for update in updates) == whole.completion
    assert updates[-1].result.finish_reason == whole.finish_reason
    assert [len(body["vllm_xargs"].get("lmfe_heal_written", [])) for body in server.bodies] == [0, 0, 2, 4, 6]


def test_a_reply_that_breaks_off_where_the_text_could_end_is_no_result(server):
    server.mishap = in_turn("cut")
    with pytest.raises(ServerError, match="broke off"):
        wrap(server.url, retries=0).generate(ADA)


def test_a_silent_server_times_out(server):
    model = wrap(server.url, timeout=0.5, retries=1)
    server.mishap = lambda body: "silence"
    with pytest.raises(ServerError, match=r"silent for 0\.5 seconds"):
        model.generate(ADA, Person)
    assert len(server.bodies) == 2


@pytest.mark.parametrize(
    ("mishap", "kind", "words"),
    [
        (400, GenerationError, "as the test wished"),
        (404, ServerError, "404"),
        ("html", ServerError, "as vLLM"),
    ],
)
def test_a_lasting_failure_is_not_tried_again(server, mishap, kind, words):
    server.mishap = lambda body: mishap
    with pytest.raises(kind, match=words):
        wrap(server.url).generate(ADA, Person)
    assert len(server.bodies) == 1


def test_a_server_that_has_gone(server, pauses):
    model = wrap(server.url, retries=2)
    server.shutdown()
    server.server_close()
    [result] = model.generate_batch([ADA], Person)
    assert isinstance(result.error, ServerError) and result.error.url.startswith(server.url)
    assert len(pauses) == 2


def test_a_server_without_the_plug_in_is_found_out(server):
    server.has_plugin = False
    with pytest.raises(ServerError, match="lmfe-heal is not installed"):
        wrap(server.url).generate(ADA, re.compile("[0-9]+"))


def test_the_api_key_is_sent_and_never_shown(server):
    server.api_key = "sesame"
    assert wrap(f"{server.url}/v1/", api_key="sesame\n").generate(ADA, Person).value.born == 1815
    for key in ("barley", "barley\nx"):
        with pytest.raises((ServerError, UsageError), match="API key") as caught:
            wrap(server.url, api_key=key)
        assert "barley" not in str(caught.value)


def test_requests_run_together_up_to_the_concurrency(server):
    meeting, lock, counts = threading.Barrier(3, timeout=30), threading.Lock(), [0]

    def meet(body):
        with lock:
            counts.append(counts[-1] + 1)
        meeting.wait()
        with lock:
            counts.append(counts[-1] - 1)

    server.mishap, model = meet, wrap(server.url, concurrency=3)
    with ThreadPoolExecutor(3) as pool:
        batches = list(pool.map(lambda _: model.generate_batch([ADA] * 2, Person), range(3)))
    assert [result.completion for batch in batches for result in batch] == [ADA_REST] * 6
    assert max(counts) == 3


def test_the_model_and_its_tokenizer_are_found_or_named(server):
    server.models.append({"id": "adapter", "root": "/adapters/one", "parent": "smol"})
    assert wrap(server.url, model="adapter").generate(ADA, Person).completion == ADA_REST
    assert server.bodies[0]["model"] == "adapter"
    with pytest.raises(UsageError, match="it has smol, adapter"):
        wrap(server.url, model="other")
    with pytest.raises(GenerationError, match="tokenizer is not the server's"):
        wrap(server.url, tokenizer=GPT2).generate(ADA, Person)
    server.models[0]["root"] = "/on/the/server"
    with pytest.raises(VocabularyError, match="name the tokenizer"):
        wrap(server.url)


def test_what_is_not_data_fails_its_own_row(server):
    class Shy(RegexParser):
        def get_allowed_characters(self):
            return "a"

    schemas = [interegular.parse_pattern("a+"), Shy("[ab]"), UnionParser([Shy("[ab]")]), {"title": {1}}]
    *bad, good = wrap(server.url).generate_batch([ADA] * 5, [*schemas, Person], prefill=[""] * 4 + ["auto"])
    assert ["can't be sent to a server" in str(result.error) for result in bad] == [True] * 4
    assert good.completion == ADA_REST


@pytest.mark.parametrize("target", ["", "127.0.0.1", "file:///tmp", "http://", None])
def test_a_target_that_is_no_url_or_llm(target):
    with pytest.raises(UsageError, match="URL"):
        wrap(target)


def test_the_client_imports_neither_vllm_nor_torch():
    code = (
        "import sys, lmfe_heal.integrations.vllm.server; sys.exit(bool({'vllm', 'torch'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
