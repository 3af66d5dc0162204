"""`generate` on chats, under each family of templates, with a model that tries to write a given text."""

import json
import re
from itertools import pairwise

import pytest
from pydantic import BaseModel

from lmfe_heal import Matcher, ThinkingParser, ToolCallParser, ToolReply, UsageError, Vocabulary
from lmfe_heal.chat.template import renderer_of
from lmfe_heal.generation.engine import Engine
from lmfe_heal.generation.wrapper import Wrapper
from tests.chat.families import END, FAMILIES, Family
from tests.support.markers import follow, spelled

QUESTION = [{"role": "user", "content": "How warm is Oslo?"}]

family = pytest.fixture(params=FAMILIES, name="family")(lambda request: FAMILIES[request.param])


class Answer(BaseModel):
    degrees: int


def weather(city: str, days: int = 1) -> str:
    """Tells the weather."""


class Reciter(Engine):
    """Writes its script byte by byte. Where the mask forbids that, it takes the last token allowed."""

    context_length, start_token_id = 10_000, None

    def __init__(self, family, *scripts, ends=(END,), template=None):
        names = {name: 256 + index for index, name in enumerate(["<|turn|>", END, *family.special])}
        self.vocabulary = Vocabulary(
            [*(bytes([byte]) for byte in range(256)), *[None] * len(names)],
            eos_token_ids=[names[name] for name in ends],
            special_tokens=names,
            encode=lambda text: list(text.encode()),
        )
        self._template, self._scripts, self.prompts = template or family.template, list(scripts), []

    chat_template = property(lambda self: self._template)

    def render_chat(self, messages, **options):
        return renderer_of(self._template)(messages, **options)

    def randomness(self, options):
        return None

    def score(self, probes, options):
        raise NotImplementedError

    def run(self, rows, options):
        names = self.vocabulary.special_tokens
        for row in rows:
            self.prompts.append(spelled(row.ids, self.vocabulary) + row.healed.pending.decode())
            pieces = re.split(f"({'|'.join(map(re.escape, names))})", self._scripts.pop(0) + END)
            script = [*row.healed.pending]
            script += [
                token for piece in pieces for token in ([names[piece]] if piece in names else piece.encode())
            ]
            while not row.is_finished:
                allowed = row.matcher.allowed_tokens()
                row.accept(script.pop(0) if script and script[0] in allowed else allowed[-1])
                yield


def reply_after_prompt(family, *calls, **parts):
    return family.written(*calls, **parts).removeprefix("<think>\n" * bool(family is FAMILIES["xml"]))


def has_reasoning(family):
    return "reasoning_content" in family.turn


def test_a_loop_of_call_result_and_answer(family):
    call = reply_after_prompt(family, ("weather", {"city": "Oslo"}), reasoning="I must ask.")
    engine = Reciter(family, call, reply_after_prompt(family, text='{"degrees": 4}', reasoning="So."))
    model, messages = Wrapper(engine), [*QUESTION]

    first = model.generate(messages, Answer, tools=[weather])
    [call] = first.calls
    assert (call.name, call.arguments) == ("weather", {"city": "Oslo"}) and isinstance(first.value, ToolReply)
    assert first.reasoning == ("I must ask." if has_reasoning(family) else None)
    message = first.to_message()
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    assert message["tool_calls"] == [{"id": call.id, "type": "function", "function": function}]
    assert message["content"] is None and message == first.to_message()

    messages += [message, {"role": "tool", "tool_call_id": call.id, "content": "4 degrees"}]
    second = model.generate(messages, Answer, tools=[weather])
    assert (second.value, second.calls) == (Answer(degrees=4), [])
    assert second.to_message()["content"] == '{"degrees": 4}'
    assert engine.prompts[1].startswith(engine.prompts[0].partition("<|turn|>assistant")[0])
    assert "Tells the weather." in engine.prompts[0] and "4 degrees" in engine.prompts[1]


def test_a_stream_only_adds_to_its_message(family):
    calls = ("weather", {"city": 'Os"lo <é', "days": 12}), ("weather", {"city": "Rome"})
    script = reply_after_prompt(family, *calls, text="One <b> moment.", reasoning="a </b> c")
    updates = list(Wrapper(Reciter(family, script)).stream(QUESTION, tools=[weather]))
    last = updates[-1].result.to_message()
    assert json.loads(last["tool_calls"][0]["function"]["arguments"]) == calls[0][1]
    for before, after in pairwise(updates):
        for key in ("content", "reasoning_content"):
            assert (after.message.get(key) or "").startswith(before.message.get(key) or "")
        earlier, later = (each.message.get("tool_calls", []) for each in (before, after))
        for old, new in zip(earlier, later[: len(earlier)], strict=True):
            assert old["id"] == new["id"]
            assert new["function"]["arguments"].startswith(old["function"]["arguments"])
    cities = {update.value.calls[0].arguments.get("city") for update in updates if update.value.calls}
    assert {"O", "Os", 'Os"l'} <= cities


def test_under_a_schema_alone_the_text_is_the_answer(family):
    script = reply_after_prompt(family, text='{"degrees": 4}', reasoning="Cold.")
    updates = list(Wrapper(Reciter(family, script)).stream(QUESTION, Answer))
    result = updates[-1].result
    assert result.text == result.completion == "".join(update.delta for update in updates) == '{"degrees": 4}'
    assert result.value == Answer(degrees=4) and list(result.fields) == ["/degrees"]
    assert result.reasoning == ("Cold." if has_reasoning(family) else None)


def test_a_plain_chat_has_its_reasoning_apart(family):
    script = reply_after_prompt(family, text="It is cold.", reasoning="Hm.")
    message = Wrapper(Reciter(family, script)).generate(QUESTION).to_message()
    reasoning = {"reasoning_content": "Hm."} if has_reasoning(family) else {}
    assert message == {"role": "assistant", "content": "It is cold.", **reasoning}


def test_a_plain_chat_may_stop_inside_its_reasoning():
    family = FAMILIES["xml"]
    script = reply_after_prompt(family, text="Cold.", reasoning="First. Second.")
    result = Wrapper(Reciter(family, script)).generate(QUESTION, stop="Second")
    assert (result.finish_reason, result.reasoning, result.to_message()["content"]) == ("stop", "First.", "")


@pytest.mark.parametrize("name", ["name inside", "xml"])
@pytest.mark.parametrize("lead", ["", "</think>\n\n"])
def test_with_thinking_off_the_answer_comes_at_once_or_after_a_bare_closer(name, lead):
    engine = Reciter(FAMILIES[name], lead + '{"degrees": 4}', "Let me think.")
    options = {"chat_template_kwargs": {"enable_thinking": False}}
    result = Wrapper(engine).generate(QUESTION, Answer, **options)
    assert (result.value, result.reasoning) == (Answer(degrees=4), None)
    assert engine.prompts[0].endswith("</think>\n\n")
    assert (
        not Wrapper(engine).generate(QUESTION, Answer, max_tokens=40, on_limit="close", **options).reasoning
    )


@pytest.mark.parametrize("name", ["name inside", "xml", "channels"])
def test_reasoning_is_closed_after_its_most_tokens(name):
    family = FAMILIES[name]
    script = reply_after_prompt(family, text="{}", reasoning="abcdefghijklmnopqrstuvwxyz")
    options = {"max_reasoning_tokens": 10, "max_tokens": 90, "on_limit": "close"}
    result = Wrapper(Reciter(family, script)).generate(QUESTION, Answer, **options)
    assert result.reasoning == "abcdefghij" and isinstance(result.value, Answer)


def test_a_reply_that_was_cut_off_gives_its_message_so_far():
    family = FAMILIES["quoting"]
    script = family.written(("weather", {"city": "Oslo and Bergen"}))
    result = Wrapper(Reciter(family, script)).generate(QUESTION, tools=[weather], max_tokens=19)
    assert result.to_message()["tool_calls"][0]["function"]["arguments"] == '{"city": "Oslo'
    with pytest.raises(Exception, match="max_tokens"):
        _ = result.calls


def test_a_template_that_ignores_tools_gets_a_prompt_that_shows_the_format():
    template = "{% for m in messages %}<|turn|>{{ m.content }}" + END + "{% endfor %}<|turn|>"
    call = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
    engine = Reciter(Family(""), call, template=template)
    assert Wrapper(engine).generate(QUESTION, tools=[weather]).calls[0].arguments == {"city": "Oslo"}
    assert '<tool_call>\n{"name": ..., "arguments": {...}}\n</tool_call>' in engine.prompts[0]


def test_a_parser_with_no_template_takes_the_models_even_inside_another():
    family = FAMILIES["typed xml"]
    call = family.written(("weather", {"city": "12"}))
    model, parser = Wrapper(Reciter(family, call, call, "a</think>" + call)), ToolCallParser([weather])
    results = [
        model.generate(QUESTION, parser),
        model.generate(QUESTION, Answer, tools=parser),
        model.generate(QUESTION, ThinkingParser(parser)),
    ]
    assert [result.calls[0].arguments for result in results] == [{"city": "12"}] * 3


def test_each_row_of_a_batch_may_have_its_own_tools():
    family = FAMILIES["python"]
    model = Wrapper(Reciter(family, family.written(("weather", {"city": "a"})), "Hello."))
    results = model.generate_batch([QUESTION] * 2, tools=[[weather], None], tool_choice=["required", None])
    assert [len(result.calls) for result in results] == [1, 0]


def test_a_prompt_that_ends_as_reasoning_does_has_not_closed_it():
    family = FAMILIES["channels"]
    template = family.template.replace(END, "<|end|>")
    engine = Reciter(family, family.written(text='{"degrees": 4}', reasoning="Hm."), template=template)
    assert Wrapper(engine).generate(QUESTION, Answer).reasoning == "Hm."


def test_a_part_that_holds_an_end_token_is_left_out():
    family = FAMILIES["channels"]
    script = family.written(text='{"degrees": 4}')
    assert (
        Wrapper(Reciter(family, script, ends=(END, "<|end|>"))).generate(QUESTION, Answer).value.degrees == 4
    )


def test_a_parser_that_names_the_markers_itself_is_left_alone():
    model = Wrapper(Reciter(FAMILIES["name inside"], "<think>a</think>b"))
    assert model.generate(QUESTION, re.compile("<think>a</think>b")).text == "<think>a</think>b"


def test_a_thinking_parsers_marker_may_mix_tokens_and_text():
    vocabulary = Reciter(FAMILIES["channels"]).vocabulary
    parser = ThinkingParser(re.compile("x"), end_marker="<|end|>final<|message|>")
    end, message = (vocabulary.special_tokens[name] for name in ("<|end|>", "<|message|>"))
    assert follow(Matcher(parser, vocabulary), [*b"hm", end, *b"final", message, *b"x"]).can_end()


@pytest.mark.parametrize(
    ("prompt", "schema", "options", "message"),
    [
        (QUESTION, None, {"tool_choice": "required"}, "there are no tools"),
        (QUESTION, None, {"tools": ToolCallParser([weather]), "tool_choice": "none"}, "its own tool_choice"),
        (QUESTION, ThinkingParser(Answer), {"max_reasoning_tokens": 3}, "takes the place of"),
        (QUESTION, ToolCallParser([weather], format="hermes"), {"max_reasoning_tokens": 3}, "ThinkingParser"),
        ("Text", None, {"chat_template_kwargs": {"enable_thinking": False}}, "need chat messages"),
    ],
)
def test_options_that_cannot_be_used_are_refused(prompt, schema, options, message):
    with pytest.raises(UsageError, match=message):
        Wrapper(Reciter(FAMILIES["xml"])).generate(prompt, schema, **options)
