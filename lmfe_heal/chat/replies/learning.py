"""Learns a model's format of replies from its chat template, and checks it against the template."""

from __future__ import annotations

import json
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from lmfe_heal.chat.replies.alignment import UnlearnableError
from lmfe_heal.chat.replies.call_learning import learn_before_calls, learn_calls
from lmfe_heal.chat.replies.formats import FORMATS, ReplyFormat
from lmfe_heal.chat.replies.grammar import Stage, Wanted, reply_node
from lmfe_heal.chat.replies.notes import reply_of
from lmfe_heal.chat.replies.probes import KEYS, NAMES, Probes, definition
from lmfe_heal.chat.replies.turn_learning import MAX_ENDING, learn_turn
from lmfe_heal.chat.template import renderer_of
from lmfe_heal.chat.tools.definitions import read_tool
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators.combined import CombinedRecognizer
from lmfe_heal.parsers.combinators.transcripts import Transcript

_NO_CALLS = "it writes no tool calls"
_CHECKED: dict[str, Any] = {
    KEYS[0]: "12 < 13",
    KEYS[1]: -1.5,
    "qzflag": False,
    "qzlist": ["a b", "c"],
    "qzobject": {"qzinner": "d", "qznumbers": [1, 2]},
}


class Learned(NamedTuple):
    format: ReplyFormat
    prompt: str = ""
    """How the template ends the prompt for the answer to a first question."""
    obstacle: str | None = _NO_CALLS
    """Why the format has no calls."""

    @property
    def writes_calls(self) -> bool:
        return self.obstacle != _NO_CALLS

    def with_calls(self) -> ReplyFormat:
        if self.obstacle:
            raise UsageError(
                f"the format of tool calls can't be learned from this chat template: {self.obstacle}. "
                f"Give ToolCallParser a named format: {', '.join(FORMATS)}"
            )
        return self.format


def learn(source: str, template_kwargs: Mapping[str, Any] | None = None, *, with_tools: bool) -> Learned:
    return _learn(source, json.dumps(dict(template_kwargs or {}), default=str), with_tools)


def stage_after(prompt: str, style: ReplyFormat) -> Stage:
    if style.reasoning is None:
        return "start"
    opener, closer = (marker.strip() for marker in style.reasoning)
    if prompt.rstrip().endswith(closer) and not style.reasons_in_a_turn:
        return "answer"
    return "reasoning" if prompt.rstrip().endswith(opener) else "start"


@lru_cache(maxsize=32)
def _learn(source: str, template_kwargs: str, with_tools: bool) -> Learned:
    probes = Probes(partial(renderer_of(source), **json.loads(template_kwargs)), with_tools=with_tools)
    if (turn := learn_turn(probes, source)) is None:
        return Learned(ReplyFormat())
    style = ReplyFormat((), turn.reasoning, turn.text_opening, turn.text_ending[:MAX_ENDING])
    if turn.reasoning and turn.header.rstrip().endswith(turn.reasoning[1].strip()):
        style = style._replace(reasons_in_a_turn=True)
    learned = Learned(style, probes.prompt() or "")
    if not probes.writes_calls:
        return learned
    try:
        calls = learn_calls(probes, turn, source)
        style = learned.format._replace(calls=calls, before_calls=learn_before_calls(probes, turn, calls[0]))
        _check(style, probes, turn.header)
    except UnlearnableError as error:
        return learned._replace(obstacle=str(error))
    return learned._replace(format=style, obstacle=None)


def _check(style: ReplyFormat, probes: Probes, header: str) -> None:
    """Reads back calls that the format was not learned from."""
    parameters = definition("", _CHECKED)["function"]["parameters"]
    tools = [read_tool({"name": name, "parameters": parameters}, {}) for name in NAMES]
    reader = CombinedRecognizer(Transcript(reply_node(style, Wanted(tools)), reply_of))
    for calls in ([_CHECKED], [_CHECKED, {KEYS[0]: "12"}])[: 1 + bool(style.calls[0].next)]:
        text = (probes.turn(calls=calls) or "").removeprefix(header)
        text = text.rsplit(spare, 1)[0] if (spare := style.calls[0].spare) else text
        is_whole = reader.matches(text.encode())
        if not is_whole or [json.loads(call.arguments) for call in reader.value(text).calls] != calls:
            raise UnlearnableError(f"what was learned does not read back its call {text!r:.300}")
