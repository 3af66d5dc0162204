"""A whole reply as a node: reasoning, and then text, an answer or calls."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, get_args

from lmfe_heal.caching import shared_cache
from lmfe_heal.chat.replies.formats import Calls, ReplyFormat
from lmfe_heal.chat.replies.members import Arguments
from lmfe_heal.chat.replies.notes import Role, note
from lmfe_heal.chat.replies.placeholders import filled, sign_of
from lmfe_heal.chat.replies.values import before_json
from lmfe_heal.chat.tools.definitions import Tool
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators.combined import node_of
from lmfe_heal.parsers.combinators.free_text import Text, without
from lmfe_heal.parsers.combinators.markup import Ending, Markup
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.shared import Shared
from lmfe_heal.parsers.combinators.transcripts import Chain, Jump, Switch, Table, one_of
from lmfe_heal.parsers.public.arguments import checked_count
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.language import ANY, Language, all_of
from lmfe_heal.parsers.regex.schema_pattern import language_of

Stage = Literal["start", "reasoning", "answer", "unknown"]
"""How far the prompt has taken the turn: up to a block of reasoning, into one, past one, or any of these."""


class Wanted(NamedTuple):
    """What a reply may hold."""

    tools: Sequence[Tool]
    """Those that it may call."""
    must_call: bool = False
    parallel: bool | None = None
    answer: Recognizer | None = None
    """What its text is held to."""
    stage: Stage = "start"
    max_reasoning_tokens: int | None = None

    def checked(self, style: ReplyFormat) -> Wanted:
        """For one that came as plain data."""
        if self.max_reasoning_tokens is not None:
            checked_count(self.max_reasoning_tokens, "max_reasoning_tokens")
        if self.stage not in get_args(Stage):
            raise UsageError(f"a reply's stage is one of {get_args(Stage)}, not {self.stage!r:.80}")
        if (self.must_call and not self.tools) or (self.tools and not style.calls):
            raise UsageError("a reply with calls needs tools, and a format that has calls")
        return self


def reply_node(style: ReplyFormat, wanted: Wanted) -> Node:
    """Only the names, the arguments and the answer are one parser's own. The markup is shared."""
    has_calls, has_answer = bool(wanted.tools), wanted.answer is not None
    front = _Front(style, has_calls, has_answer, wanted.must_call, wanted.stage, wanted.max_reasoning_tokens)
    states: dict[Hashable, list[Node]] = {"front": [_node_of_front(front)]}
    ways_out: dict[Hashable, Node] = {}
    if wanted.answer is not None:
        states["answer"] = [Chain(note(Role.ANSWER), node_of(wanted.answer), _ending(style.text_ending))]
    for index, calls in enumerate(style.calls if has_calls else ()):
        is_parallel = bool(calls.next) and (calls.is_parallel if wanted.parallel is None else wanted.parallel)
        named = Switch(dict([_call(calls, tool) for tool in wanted.tools]))
        states["name", index] = [Chain(named, Jump(("closing", index)))]
        states["closing", index] = [_closing(calls, index, is_parallel)]
        ways_out["closing", index] = _closing(calls, index, False)
    node = Table(states, ways_out)
    node.may_be_empty = not (wanted.must_call or has_answer)
    return node


class _Front(NamedTuple):
    """The start of a reply: all before the first name or the answer, or else all of it."""

    style: ReplyFormat
    has_calls: bool
    has_answer: bool
    must_call: bool
    stage: Stage
    max_reasoning_tokens: int | None

    @property
    def call_signs(self) -> set[str]:
        return {sign_of(first) for calls in self.style.calls for first in calls.first} - {""}

    def reasoning(self) -> list[Node]:
        if self.style.reasoning is None:
            return [Jump("body")]
        opener, closer = self.style.reasoning
        opening: Node = Markup(_spaced(opener))
        thoughts = without(sign_of(closer))
        if self.stage in ("reasoning", "unknown"):
            opening = one_of([opening, Chain()])
            # Some templates show calls right after the opener.
            signs = self.call_signs if self.has_calls else set()
            thoughts &= _not_starting_with([opener.strip(), *signs])
            thoughts &= all_of([without(sign) for sign in signs if self.stage == "unknown"])
        most = 0 if self.stage == "answer" else self.max_reasoning_tokens
        # Free text takes the whitespace after it. Or else each space in it would start a second reading.
        text, closing = Markup("\n") if most == 0 else Text(thoughts, most), Markup(_spaced(closer).lstrip())
        sequel: Node = Chain(closing, Jump("body"))
        if not (self.has_calls or self.has_answer) and most is None and self.stage != "unknown":
            sequel = one_of([sequel, Chain()])  # Nothing is asked of a plain chat, so it may stop anywhere.
        block = Chain(opening, note(Role.REASONING), text, note(), sequel)
        if self.stage == "reasoning":
            return [block, *[Chain(Markup("\n"), Jump("calls"))] * self.has_calls]
        # With thinking off, some models still write the closer.
        bare = [] if self.style.reasons_in_a_turn else [Chain(Markup(_spaced(closer)), Jump("body"))]
        return [block, *bare, Jump("body")]

    def body(self) -> list[Node]:
        style, opening = self.style, Markup(self.style.text_opening)
        bridge = style.before_calls if self.has_calls else None
        to_calls: list[Node] = [] if bridge is None else [Chain(note(), filled(bridge), Jump("calls"))]
        options: list[Node] = [Chain(Markup("\n" * style.is_spaced), Jump("calls"))] * self.has_calls
        if bridge and (self.must_call or self.has_answer):
            options.append(Chain(opening, *to_calls))
        if self.must_call:
            return options
        if self.has_answer:
            return [*options, Chain(opening, Jump("answer"))]
        if bridge == "" and any(sign.startswith("{") for sign in self.call_signs):
            marked = [first for first in style.calls[0].first if not first.startswith("{")]
            to_calls = [_announced(marked, style.calls[0], 0)]  # After text, a call needs its marker.
        elif bridge == "" and not style.text_opening:
            options = []  # Empty text leads there too.
        sequel = one_of([*to_calls, _ending(style.text_ending.lstrip())])
        return [*options, Chain(opening, note(Role.TEXT), Text(self._free_text()), sequel)]

    def _free_text(self) -> Language:
        """Text that holds no markup. Where a call is bare JSON, only a text that starts like one is none."""
        style = self.style
        markup = [*(style.reasoning or ()), style.text_ending, style.before_calls or ""]
        signs = self.call_signs if not style.text_opening.strip() or style.before_calls == "" else set()
        bare = {sign for sign in signs if sign.startswith("{")}
        excluded = [without(sign) for sign in {*map(sign_of, markup), *signs} - bare - {""}]
        return all_of([*excluded, _not_starting_with(["{"]) if bare else ANY])


@shared_cache(64)
def _node_of_front(front: _Front) -> Node:
    ways = list(enumerate(front.style.calls if front.has_calls else ()))
    calls = [_announced(each.first, each, index) for index, each in ways]
    table = Table({"reasoning": front.reasoning(), "body": front.body(), "calls": calls})
    return Shared(table, [*[("name", index) for index, _ in ways], *["answer"] * front.has_answer])


def _call(calls: Calls, tool: Tool) -> tuple[str, Node]:
    """A tool's name as it is written, and what follows that."""
    name, middle = tool.name, calls.middle
    if calls.notation:
        arguments: Node = Arguments(tool.recognizer, calls.notation, calls.closing[0])
    else:
        arguments = Chain(note(Role.JSON), node_of(tool.recognizer))
        name = json.dumps(name, ensure_ascii=False)[1:-1] if middle.startswith('"') else name
        middle = before_json(middle, tool.recognizer)
    between = filled(middle, name, has_short_ids=calls.has_short_ids)
    return name, Chain(note(Role.NAME, tool.name), between, arguments)


def _announced(leads: Sequence[str], calls: Calls, index: int) -> Node:
    options = [filled(lead, has_short_ids=calls.has_short_ids) for lead in leads]
    return Chain(note(Role.CALL), one_of(options), Jump(("name", index)))


@shared_cache(64)
def _closing(calls: Calls, index: int, is_parallel: bool) -> Node:
    """What closes a call, and then the next one or the end."""
    closing = one_of([filled(text, has_short_ids=calls.has_short_ids) for text in calls.closing])
    # The whitespace between two calls may also end the reply, so that writing it does not force another call.
    is_spaced = is_parallel and calls.next[0][:1] == "\n"
    following = [each.lstrip("\n") for each in calls.next]
    options = [*[_announced(following, calls, index)] * is_parallel, Ending(calls.ending, calls.spare)]
    sequel = Chain(note(Role.END_OF_CALL), Markup("\n" * is_spaced), one_of(options))
    return Shared(Chain(note(), closing, sequel), [("name", index)] * is_parallel)


@shared_cache(64)
def _ending(spare: str) -> Node:
    return Shared(Chain(note(), Ending("", spare)))


def _spaced(marker: str) -> str:
    """A little whitespace may stand around a marker of reasoning."""
    return f"\n{marker.strip()}\n" if not re.match(r" \w", marker) else f"{marker.rstrip()}\n"


def _not_starting_with(signs: Sequence[str]) -> Language:
    return ~language_of(rf"(?s)[ \t\r\n]*(?:{'|'.join(map(re.escape, signs))}).*")
