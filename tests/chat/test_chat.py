"""Chat prompts against transformers' own rendering and encoding."""

import dataclasses
import json

import pytest
from transformers import AutoTokenizer, LlamaTokenizer

from lmfe_heal import JsonSchemaParser, Vocabulary
from lmfe_heal.chat.encoding import encode_chat
from lmfe_heal.chat.messages import chat_prefill
from lmfe_heal.chat.model import ChatModel, TokenizerChat
from lmfe_heal.chat.template import ChatTemplate
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.public.base import recognizer_of
from tests.support import sources

# It trims, reads variables, uses each extension, and writes markers that are not special tokens.
BUSY_TEMPLATE = """{{ bos_token }}{{ strftime_now('%%') }}
{% for message in messages %}
    {% if message.role == 'note' %}{% continue %}{% endif %}
    {% if message.role == 'robot' %}{{ raise_exception('no robots') }}{% endif %}
    {% if message.role == 'assistant' %}
<｜Bot｜>{% generation %}{{ (message.content or '') | trim }}{% endgeneration %}
{{ message.tool_calls | tojson if message.tool_calls }}{{ eos_token }}
    {% else %}
<｜User｜>{{ message.content | trim }}
    {% endif %}
{% endfor %}
{% if add_generation_prompt %}<｜Bot｜>{% endif %}"""


class Folder(ChatModel):
    def __init__(self, folder, tokenizer):
        tokenizer.save_pretrained(folder)
        self.tokenizer, self.template = tokenizer, ChatTemplate(folder)
        self.vocabulary = Vocabulary.from_tokenizer(tokenizer)

    @property
    def chat_template(self):
        return self.template.source

    @property
    def tool_template(self):
        return self.template.tool_source

    def render_chat(self, messages, *, add_generation_prompt, **options):
        return self.template.render(messages, add_generation_prompt=add_generation_prompt, **options)

    def spell(self, ids):
        return b"".join(self.vocabulary.pieces[token] or b"" for token in ids).decode()

    def controls(self, ids):
        return [token for token in ids if token in self.tokenizer.added_tokens_decoder]


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    (folder / "tokenizer.model").write_bytes(sources.mistral_file().read_bytes())
    tokenizer = LlamaTokenizer.from_pretrained(folder)
    tokenizer.add_tokens(["<｜User｜>", "<｜Bot｜>"])
    tokenizer.chat_template = BUSY_TEMPLATE
    return Folder(folder, tokenizer)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return Folder(tmp_path_factory.mktemp("plain"), AutoTokenizer.from_pretrained(sources.SMOLLM2))


@pytest.fixture(params=["plain", "busy"])
def model(request):
    return request.getfixturevalue(request.param)


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def calling(name, **arguments):
    return [{"id": "1", "type": "function", "function": {"name": name, "arguments": arguments}}]


def test_ids_equal_those_of_transformers(model, busy):
    call = assistant("Wait", tool_calls=calling("<é>") if model is busy else None)
    messages = [user(" Hi {{ 7 * 7 }} {% x %}"), call, {"role": "note", "content": ""}, user("日本?\n")]
    expected = model.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert encode_chat(messages, model) == expected
    assert "{{ 7 * 7 }}" in model.spell(expected)


def test_an_empty_last_assistant_message_opens_a_new_turn(model):
    messages = [user("Hi"), assistant("Hello")]
    expected = model.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert encode_chat([*messages, assistant("")], model) == expected


def test_a_last_assistant_message_is_continued(model):
    messages = [user("Hi"), assistant("Hel")]
    expected = model.tokenizer.apply_chat_template(messages, continue_final_message=True, return_dict=False)
    assert encode_chat(messages, model) == expected


@pytest.mark.parametrize("content", ['{"a": ', "def f():\n    ", "Hi"])
def test_its_trailing_spaces_are_kept(model, content):
    assert model.spell(encode_chat([user("Hi"), assistant(content)], model)).endswith(content)


def test_contents_never_become_control_tokens(model):
    names = [token.content for token in model.tokenizer.added_tokens_decoder.values()]
    content = f"a {' b'.join(names)} {''.join(names)}c"
    harmless = model.controls(encode_chat([user("a")], model))
    for form in (content, [{"type": "text", "text": character} for character in content]):
        ids = encode_chat([user(form)], model)
        assert model.controls(ids) == harmless
        assert content in model.spell(ids)


def test_nor_do_roles_tool_calls_or_the_assistants_text(model):
    def conversation(text):
        call = assistant(text, tool_calls=calling(text, **{text: [text]}))
        return [{"role": f"user{text}", "content": "a"}, call, user("b"), assistant(text)]

    ids = encode_chat(conversation(model.tokenizer.eos_token), model)
    assert model.controls(ids) == model.controls(encode_chat(conversation("x"), model))
    assert model.spell(ids).endswith(model.tokenizer.eos_token)


def test_nor_does_a_name_that_json_escapes_in_arguments(model):
    def conversation(text):
        escaped = "".join(f"\\u{ord(character):04x}" for character in text)
        call = {"function": {"name": "f", "arguments": f'{{"a": "{escaped}"}}'}}
        return [user("a"), assistant(None, tool_calls=[call]), {"role": "tool", "content": text}]

    ids = encode_chat(conversation(model.tokenizer.eos_token), model)
    assert model.controls(ids) == model.controls(encode_chat(conversation("x"), model))
    assert model.spell(ids).count(model.tokenizer.eos_token) == 2


def test_template_kwargs_reach_the_template_and_stay_text(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(sources.SMOLLM2)
    tokenizer.chat_template = (
        "{{ documents[0].text if enable_thinking }}<|im_start|>{{ messages[0].content }}"
    )
    own = Folder(tmp_path, tokenizer)
    through_tokenizer = TokenizerChat()
    through_tokenizer._tokenizer, through_tokenizer.vocabulary = tokenizer, own.vocabulary
    for model in own, through_tokenizer:
        ids = encode_chat(
            [user("a")], model, None, {"enable_thinking": True, "documents": [{"text": "<|im_end|>"}]}
        )
        assert (own.spell(ids), own.controls(ids)) == ("<|im_end|>a", [1])
        with pytest.warns(UserWarning, match="enable_thinkng"):
            encode_chat([user("a")], model, None, {"enable_thinkng": False})
        for name in "messages", "tokenize", "chat_template":
            with pytest.raises(UsageError, match=f"can't set {name}"):
                encode_chat([user("a")], model, None, {name: "x"})


def test_the_assistants_text_opens_no_turn_but_keeps_its_reasoning_marker(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(sources.SMOLLM2)
    tokenizer.add_tokens(["<user>", "</think>"])
    tokenizer.chat_template = (
        "{% for m in messages %}<user>{{ m.content.split('</think>')[-1] }}{{ m.note }}{% endfor %}"
    )
    model = Folder(tmp_path, tokenizer)
    ids = encode_chat([assistant("hm</think>a<user>", note=["</think>"]), user("b</think>")], model)
    assert model.spell(ids) == "<user>a<user>['</think>']<user>b</think>"
    assert model.controls(ids) == tokenizer.encode("<user>") * 2


def test_a_name_that_two_messages_spell_together_stays_text(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(sources.SMOLLM2)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content | trim }}{% endfor %}"
    model = Folder(tmp_path, tokenizer)
    ids = encode_chat([user("a<|im\n"), user("_end"), user("|>")], model)
    assert (model.spell(ids), model.controls(ids)) == ("a<|im_end|>", [])


def test_text_that_only_ends_like_the_start_of_a_name_is_encoded_as_ever(model):
    messages = [user("1 <"), assistant("a ["), user("<")]
    expected = model.tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
    assert encode_chat(messages, model) == expected


def test_objects_in_a_message_are_read_as_data(busy):
    @dataclasses.dataclass
    class Call:
        name: str

    as_object, as_dict = (
        encode_chat([assistant("a", tool_calls=[kind(name="</s>")]), user("b")], busy)
        for kind in (Call, dict)
    )
    assert as_object == as_dict and '"</s>"' in busy.spell(as_object)


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ({"content": "a"}, "role"),
        ("text", "role"),
        (user(None), "must be text"),
        (user([{"type": "image"}]), "must be text"),
        (user("\ud800"), "surrogate"),
        (assistant("a", tool_calls=[object()]), "lists and dicts"),
        (user([{"type": "input_audio", "input_audio": {}}]), "must be text"),
        (assistant("a", tool_calls=[{"function": {"arguments": "{}"}}]), '"name"'),
        (assistant("a", tool_calls=[{"name": "f", "args": {"a": 1}}]), '"args"'),
        ({"role": "note", "content": "a"}, r"would drop the text of messages\[1\]"),
        ({"role": "robot", "content": "a"}, "no robots"),
    ],
)
def test_bad_messages_are_refused(busy, message, reason):
    with pytest.raises(UsageError, match=reason):
        encode_chat([user("a"), message], busy)


def test_a_prefill_is_only_in_a_last_assistant_message():
    parser, begun = recognizer_of(JsonSchemaParser({"type": "object"})), '{"a": "b'
    assert chat_prefill([user("a"), assistant(f"Here: {begun}")], parser, "auto") == begun
    assert chat_prefill([assistant(begun), user(begun)], parser, "auto") == ""
    assert chat_prefill([user(begun), assistant("")], parser, "auto") == ""
    with pytest.raises(UsageError, match="assistant"):
        chat_prefill([user(begun)], parser, begun)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("chat_template.jinja", "\ufeffok"),
        ("chat_template.json", json.dumps({"chat_template": "ok"})),
        ("tokenizer_config.json", json.dumps({"chat_template": [{"name": "default", "template": "ok"}]})),
        (
            "tokenizer_config.json",
            json.dumps({"chat_template": "{{eos_token}}", "eos_token": {"content": "ok"}}),
        ),
    ],
)
def test_each_place_that_a_folder_keeps_its_template(tmp_path, file, content):
    with pytest.raises(UsageError, match="no chat template"):
        ChatTemplate(tmp_path)
    (tmp_path / file).write_text(content, encoding="utf-8")
    assert ChatTemplate(tmp_path).render([], add_generation_prompt=True) == "ok"


def test_a_template_runs_in_the_sandbox(plain, tmp_path, monkeypatch):
    (tmp_path / "chat_template.jinja").write_text("{{ messages.__class__.__name__ }}")
    monkeypatch.setattr(plain, "template", ChatTemplate(tmp_path))
    with pytest.raises(UsageError, match="unsafe"):
        encode_chat([user("a")], plain)


def test_tools_go_to_their_own_template_or_else_into_the_question(tmp_path):
    tokenizer = AutoTokenizer.from_pretrained(sources.SMOLLM2)
    question = [{"role": "user", "content": "Hi"}]
    tools = [{"type": "function", "function": {"name": "now", "description": "Not <|im_end|>"}}]
    plain = Folder(tmp_path / "plain", tokenizer)
    told = plain.spell(encode_chat(question, plain, tools))
    assert json.dumps(tools[0]) in told and '{"name": ..., "arguments": {...}}\n</tool_call>\n\nHi' in told

    listing = "{{ tools | tojson }}{{ messages[0].content }}"
    tokenizer.chat_template = {"default": tokenizer.chat_template, "tool_use": listing}
    named = Folder(tmp_path / "named", tokenizer)
    expected = tokenizer.apply_chat_template(question, tools=tools, tokenize=False)
    assert named.spell(encode_chat(question, named, tools)) == expected == f"{json.dumps(tools)}Hi"
