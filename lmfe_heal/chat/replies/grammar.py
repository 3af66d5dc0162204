"""A whole reply as a node: reasoning, and then text, an answer or calls."""

from __future__ import annotations

import json
import re
from collections.abc import Hashable, Sequence
from typing import Any, Literal, NamedTuple, get_args

from lmfe_heal.chat.replies.formats import Calls, ReplyFormat
from lmfe_heal.chat.replies.members import Arguments
from lmfe_heal.chat.replies.notes import Role, note
from lmfe_heal.chat.replies.placeholders import filled, sign_of
from lmfe_heal.chat.tools.definitions import Tool
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.combinators.combined import node_of
from lmfe_heal.parsers.combinators.free_text import Text, without
from lmfe_heal.parsers.combinators.markup import Ending, Markup
from lmfe_heal.parsers.combinators.nodes import Branch, Node
from lmfe_heal.parsers.combinators.transcripts import Chain, Jump, Machine, Switch, one_of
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


class Reply(Machine, Branch):
    first = "reasoning"

    def __init__(self, style: ReplyFormat, wanted: Wanted) -> None:
        self._style, self._wanted = style, wanted
        self._call_signs = {sign_of(first) for calls in style.calls for first in calls.first} - {""}
        ways = style.calls if wanted.tools else ()
        self._states: dict[Hashable, list[Node]] = {
            "reasoning": self._reasoning(),
            "body": self._body(),
            "calls": [_announced(calls.first, calls, Jump(("call", i))) for i, calls in enumerate(ways)],
        }
        for index, calls in enumerate(ways):
            self._states["call", index] = [self._call(calls, Jump(("closing", index)))]
            self._states["closing", index] = [_closing(calls, wanted.parallel, Jump(("call", index)))]
        Branch.__init__(self, [node for options in self._states.values() for node in options])
        self.may_be_empty = not wanted.must_call and wanted.answer is None

    def options(self, state: Any) -> Sequence[Node]:
        return self._states[state]

    def ways_out(self, state: Any) -> Sequence[Node]:
        if state[0] == "closing":
            return [_closing(self._style.calls[state[1]], False, Chain())]
        return self._states[state]

    def _reasoning(self) -> list[Node]:
        style, wanted = self._style, self._wanted
        if style.reasoning is None:
            return [Jump("body")]
        opener, closer = style.reasoning
        # A little whitespace may stand around either marker.
        opening, closing = Markup(_spaced(opener)), Markup(_spaced(closer))
        thoughts, stage = without(sign_of(closer)), wanted.stage
        if stage in ("reasoning", "unknown"):
            opening = one_of([opening, Chain()])
            # Some templates show calls right after the opener.
            signs = self._call_signs if wanted.tools else set()
            thoughts &= _not_starting_with([opener.strip(), *signs])
            thoughts &= all_of([without(sign) for sign in signs if stage == "unknown"])
        most = 0 if stage == "answer" else wanted.max_reasoning_tokens
        text = Chain() if most == 0 else Text(thoughts, most)
        # Free text takes the whitespace after it. Or else each space in it would start a second reading.
        end = closing if most == 0 else Markup(closing.text.lstrip())
        block = Chain(opening, note(Role.REASONING), text, note(), end, Jump("body"))
        if stage == "reasoning":
            return [block, *([Chain(Markup("\n"), Jump("calls"))] if wanted.tools else [])]
        # With thinking off, some models still write the closer.
        return [block, Chain(closing, Jump("body")), Jump("body")]

    def _body(self) -> list[Node]:
        style, wanted = self._style, self._wanted
        opening = Markup(style.text_opening)
        ending = Chain(note(), Ending("", style.text_ending if wanted.answer else style.text_ending.lstrip()))
        bridge = None if style.before_calls is None or not wanted.tools else style.before_calls
        to_calls = [] if bridge is None else [Chain(note(), filled(bridge), Jump("calls"))]
        options: list[Node] = [Chain(Markup("\n" * style.is_spaced), Jump("calls"))] if wanted.tools else []
        if bridge and (wanted.must_call or wanted.answer):
            options.append(Chain(opening, *to_calls))
        if wanted.must_call:
            return options
        if wanted.answer is not None:
            return [*options, Chain(opening, note(Role.ANSWER), node_of(wanted.answer), ending)]
        if not bridge and "{" in {sign[0] for sign in self._call_signs}:
            to_calls = [Chain(note(), _marked_calls(style.calls[0]))] if bridge == "" else []
        return [
            *options,
            Chain(opening, note(Role.TEXT), Text(self._free_text()), one_of([*to_calls, ending])),
        ]

    def _free_text(self) -> Language:
        """Text that holds no markup. Where a call is bare JSON, only a text that starts like one is none."""
        style = self._style
        markup = [*(style.reasoning or ()), style.text_ending, style.before_calls or ""]
        signs = self._call_signs if not style.text_opening.strip() or style.before_calls == "" else set()
        bare = {sign for sign in signs if sign.startswith("{")}
        excluded = [without(sign) for sign in {*map(sign_of, markup), *signs} - bare - {""}]
        return all_of([*excluded, _not_starting_with(["{"]) if bare else ANY])

    def _call(self, calls: Calls, then: Node) -> Node:
        cases = {}
        for tool in self._wanted.tools:
            if calls.notation:
                arguments: Node = Arguments(tool.recognizer, calls.notation, calls.closing[0])
            else:
                arguments = Chain(note(Role.JSON), node_of(tool.recognizer))
            is_quoted = calls.notation is None and calls.middle.startswith('"')
            name = json.dumps(tool.name, ensure_ascii=False)[1:-1] if is_quoted else tool.name
            middle = filled(calls.middle, name, has_short_ids=calls.has_short_ids)
            cases[name] = Chain(note(Role.NAME, tool.name), middle, arguments)
        return Chain(Switch(cases), note(), then)


def _announced(leads: Sequence[str], calls: Calls, then: Node) -> Node:
    options = [filled(lead, has_short_ids=calls.has_short_ids) for lead in leads]
    return Chain(note(Role.CALL), one_of(options), then)


def _marked_calls(calls: Calls) -> Node:
    """After text, a call needs its marker."""
    return _announced([first for first in calls.first if not first.startswith("{")], calls, Jump(("call", 0)))


def _closing(calls: Calls, parallel: bool | None, another: Node) -> Node:
    """What closes a call, and then the next one or the end."""
    is_parallel = bool(calls.next) and (calls.is_parallel if parallel is None else parallel)
    # The whitespace between two calls may also end the reply, so that writing it does not force another call.
    space = "\n" if is_parallel and calls.next[0][:1].isspace() and not calls.ending else ""
    ending = Ending(calls.ending + space, calls.spare)
    closing = one_of([filled(text, has_short_ids=calls.has_short_ids) for text in calls.closing])
    more = [_announced(calls.next, calls, another)] if is_parallel else []
    return Chain(closing, note(Role.END_OF_CALL), one_of([*more, ending]))


def _spaced(marker: str) -> str:
    return f"\n{marker.strip()}\n" if not re.match(r" \w", marker) else f"{marker.rstrip()}\n"


def _not_starting_with(signs: Sequence[str]) -> Language:
    return ~language_of(rf"(?s)[ \t\r\n]*(?:{'|'.join(map(re.escape, signs))}).*")
