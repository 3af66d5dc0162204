"""Chat messages to token ids. Only the template writes special tokens: what messages hold stays text."""

import re
import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from lmfe_heal.chat.describing import instruction_for_tools
from lmfe_heal.chat.disguise import Disguise
from lmfe_heal.chat.messages import Message, Tools, checked_message, checked_template_kwargs, with_instruction
from lmfe_heal.chat.model import ChatModel, Render
from lmfe_heal.errors import Error, UsageError, VocabularyError
from lmfe_heal.vocabulary import Vocabulary, encoder_of, table_of
from lmfe_heal.vocabulary.encoder import Encoder, Names

_ASSISTANTS_MARKER = re.compile(r"think|thought|reason|tool.?call", re.IGNORECASE)


def encode_chat(
    messages: Sequence[Message],
    model: ChatModel,
    tools: Tools = None,
    template_kwargs: Mapping[str, Any] | None = None,
    example_call: str | None = None,
) -> list[int]:
    """The prompt for the assistant's next turn, or for the rest of a last assistant message."""
    vocabulary, encoder = model.vocabulary, encoder_of(model.vocabulary)
    if encoder is None:
        raise VocabularyError("this vocabulary can't encode text, so it takes no chat messages")
    special = dict(vocabulary.special_tokens)
    markers = _turn_markers(encoder, model.chat_template)
    names = special | markers
    # Templates look for the assistant's reasoning and calls in its own text, by markers such as <think>.
    not_its_own = [name for name in names if name in special or not _ASSISTANTS_MARKER.search(name)]
    disguise = Disguise()
    variables = checked_template_kwargs(template_kwargs)
    render = partial(model.render_chat, **{key: disguise.hide(variables[key], names) for key in variables})
    if tools and not _shows_tools(render, tools):
        messages, tools = with_instruction(messages, instruction_for_tools(tools, example_call)), None
    hidden = []
    for message in map(checked_message, messages):
        hidden.append(disguise.hide(message, names))
        if message["role"] == "assistant" and message.get("content"):
            hidden[-1]["content"] = disguise.hide(message["content"], not_its_own)
    text = _render(hidden, render, disguise.hide(tools, names) if tools else None)
    revealed = disguise.reveal(text)
    try:
        revealed.encode()
    except UnicodeEncodeError:
        raise UsageError("a message has a lone surrogate, which is not text") from None

    # The tokenizer's own reading stands, if it finds no token by name but those that the template wrote.
    ids, named_ids = encoder.encode_special(revealed), set(names.values())
    if [token for token in ids if token in named_ids] == Names(names).encode(text, lambda _: ()):
        return ids
    return Names(names).encode(
        text, lambda run: _without(set(markers.values()), encoder.encode(disguise.reveal(run)), vocabulary)
    )


def _shows_tools(render: Render, tools: Tools) -> bool:
    question = [{"role": "user", "content": "?"}]
    return _render(question, render, tools) != _render(question, render, None)


def _render(messages: list[dict[str, Any]], render: Render, tools: Tools) -> str:
    *earlier, last = messages
    continues = last["role"] == "assistant"
    # The mark shows where the message stops, and keeps a template from trimming its trailing spaces.
    mark = secrets.token_hex(16)
    if continues:
        messages = [*earlier, {**last, "content": (last.get("content") or "") + mark}]
    try:
        text = render(messages, add_generation_prompt=not continues, tools=tools)
    except Error:
        raise
    except Exception as error:  # A template is a program, and may raise anything.
        raise UsageError(f"the chat template refuses these messages: {error}") from error
    if continues and mark not in text:
        raise UsageError("the chat template drops the last assistant message, so it can't be continued")
    return text.partition(mark)[0]


def _turn_markers(encoder: Encoder, template: str) -> dict[str, int]:
    """Added tokens that the template writes but the tokenizer does not call special, such as <｜User｜>."""
    return {
        name: token_id
        for name, token_id in encoder.added_tokens.items()
        if re.fullmatch(r"<.+>|\[.+\]", name) and name in template
    }


def _without(marker_ids: set[int], ids: list[int], vocabulary: Vocabulary) -> list[int]:
    """The same text, with each marker spelt in other tokens."""
    spelt = []
    for token in ids:
        rest = table_of(vocabulary).piece(token) if token in marker_ids else None
        if rest is None:
            spelt.append(token)
        while rest:
            others = [
                other for other in table_of(vocabulary).tree.prefixes_of(rest) if other not in marker_ids
            ]
            if not others:
                raise VocabularyError(f"the vocabulary can't write {rest!r} of a message as plain text")
            spelt.append(others[-1])
            rest = rest[len(vocabulary.pieces[others[-1]] or b"") :]
    return spelt
