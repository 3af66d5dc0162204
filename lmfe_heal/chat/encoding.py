"""Chat messages to token ids. Only the template writes special tokens: what messages hold stays text."""

import re
import secrets
import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any

from lmfe_heal.chat.adapting import Adapter, shows_tools
from lmfe_heal.chat.describing import instruction_for_tools
from lmfe_heal.chat.disguise import Disguise
from lmfe_heal.chat.messages import (
    Chat,
    Message,
    Tools,
    as_parts,
    checked_message,
    checked_template_kwargs,
    is_continued,
    with_instruction,
)
from lmfe_heal.chat.model import ChatModel, Render
from lmfe_heal.chat.rewrites import linked
from lmfe_heal.errors import UsageError, VocabularyError
from lmfe_heal.healing.prompt import IdsWithImages
from lmfe_heal.healing.rollback import spell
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
    source = model.chat_template + (model.tool_template if tools else "")
    markers = _turn_markers(encoder, source)
    names = special | markers
    # Templates look for the assistant's reasoning and calls in its own text, by markers such as <think>.
    not_its_own = [name for name in names if name in special or not _ASSISTANTS_MARKER.search(name)]
    disguise = Disguise()
    variables = checked_template_kwargs(template_kwargs)
    if unread := [name for name in variables if name not in source]:
        warnings.warn(f"the chat template does not read chat_template_kwargs {unread!s:.200}", stacklevel=2)
    render = partial(model.render_chat, **{key: disguise.hide(variables[key], names) for key in variables})
    checked, images = _without_images([checked_message(message) for message in messages])
    if images and model.read_images is None:
        raise UsageError("a message's content must be text: images need transformers' wrap(model, processor)")
    chat = []
    for message in checked:
        chat.append(disguise.hide(message, names))
        if message["role"] == "assistant":
            chat[-1]["content"] = disguise.hide(message["content"], not_its_own)
    text = _text_of(chat, render, disguise.hide(tools, names), example_call)
    revealed = disguise.reveal(text)
    try:
        revealed.encode()
    except UnicodeEncodeError:
        raise UsageError("a message has a lone surrogate, which is not text") from None

    def plain(run: str) -> list[int]:
        return _without(set(markers.values()), encoder.encode(disguise.reveal(run)), vocabulary)

    def respell(ids: list[int]) -> list[tuple[int, int]]:
        """A processor looks for names too, so it gets the disguised text. This takes the disguise off."""
        spelt: list[tuple[int, int]] = []
        for is_named, group in groupby(enumerate(ids), lambda pair: pair[1] in named_ids):
            run = list(group)
            said = "" if is_named else spell([token for _, token in run], vocabulary).decode(errors="replace")
            spelt += run if disguise.reveal(said) == said else [(run[-1][0], token) for token in plain(said)]
        return spelt

    named_ids = set(names.values())
    if model.read_images is not None:
        return IdsWithImages(*model.read_images(text, images, respell))
    # The tokenizer's own reading stands, if it finds no token by name but those that the template wrote.
    ids = encoder.encode_special(revealed)
    if [token for token in ids if token in named_ids] == Names(names).encode(text, lambda _: ()):
        return ids
    return Names(names).encode(text, plain)


def _without_images(chat: Chat) -> tuple[Chat, list[Any]]:
    """The chat with only the places of its images, and those in the order in which they will be shown."""
    if all(isinstance(message["content"], str) for message in chat):
        return chat, []
    chat = linked(chat)
    parts = [part for message in chat for part in as_parts(message["content"])]
    return chat, [part.pop("image") for part in parts if part["type"] == "image"]


def _text_of(chat: Chat, render: Render, tools: Tools, example_call: str | None) -> str:
    if tools and not shows_tools(render, tools):
        chat, tools = with_instruction(chat, instruction_for_tools(tools, example_call)), None
    adapter = Adapter(render, tools)
    *earlier, last = chat
    if not is_continued(last):
        return adapter.render(adapter.adapt(chat, example_call))
    if earlier and not last["content"] and not last.get("reasoning_content"):
        return adapter.render(adapter.adapt(earlier, example_call))
    # The mark shows where the message stops, and keeps a template from trimming its trailing spaces.
    mark = secrets.token_hex(16)
    chat = [*earlier, {**last, "content": last["content"] + mark}]
    return adapter.render(adapter.adapt(chat, example_call), continues=True).partition(mark)[0]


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
