"""Learns from probes what stands around a turn's reasoning and its text."""

from __future__ import annotations

import re
from typing import NamedTuple

from lmfe_heal.chat.replies.alignment import common_start, pieces, without_start
from lmfe_heal.chat.replies.probes import KEYS, NAMES, TEXT, THOUGHT, Probes
from lmfe_heal.parsers.combinators.markup import TAG, first_tag

MAX_ENDING = 200
"""So much is kept of what ends a turn. A template may go on to write a whole turn more."""

_CLOSING_TAG = re.compile(r"</[\w:]*(?:think|thought|reason)[\w:]*>|\[/THINK\]")


class Turn(NamedTuple):
    header: str
    """What every turn of the assistant starts with. The prompt ends with it, or with a little more."""
    reasoning: tuple[str, str] | None
    text_opening: str = ""
    text_ending: str = ""

    def body(self, rendering: str) -> str:
        """A turn without its header, and without an empty block of reasoning."""
        body = rendering.removeprefix(self.header)
        for marker in self.reasoning or ():
            body = without_start(body, marker)
        return body


def learn_turn(probes: Probes, source: str) -> Turn | None:
    """None if the template shows no text of the assistant."""
    prompt, plain = probes.prompt(), probes.turn(text=TEXT)
    if prompt is None or plain is None or TEXT not in plain:
        return None
    call = [{KEYS[0]: 71}] if probes.writes_calls else []
    thinking = _with_thought(probes.turn(text=TEXT, thought=THOUGHT), TEXT)
    calling = _with_thought(probes.turn(thought=THOUGHT, calls=call), NAMES[0])
    others = [probes.earlier_turn(), probes.turn(calls=call) if call else None, thinking and thinking[0]]
    header = common_start(prompt, plain, *[other for other in others if other])
    before_text, _, ending = plain.removeprefix(header).partition(TEXT)

    reasoning = _named_in(source)
    if found := thinking or calling:
        closer = _closer(thinking and thinking[1], calling and calling[1], before_text)
        opener = _opener(found[0].removeprefix(header), header, prompt, closer)
        reasoning = (opener, closer) if opener and closer.strip() else None
    turn = Turn(header, reasoning, "", ending)
    opening = turn.body(header + before_text)
    # A prompt that goes its own way has written a header of its own.
    if opening.strip() and turn.body(prompt).strip():
        return turn._replace(header=header + opening)
    return turn._replace(text_opening=opening if opening.strip() else "")


def _closer(before_text: str | None, before_call: str | None, text_opening: str) -> str:
    """The part of what follows reasoning that does not belong to the text or the call after it."""
    if before_text is None:
        return f"{first_tag(before_call or '')}\n"
    closer = before_text.removesuffix(text_opening if text_opening.strip() else "")
    if closer.strip() and closer != before_text:
        return closer
    return common_start(before_text, before_call or before_text)


def _opener(before_thought: str, header: str, prompt: str, closer: str) -> str:
    if before_thought.strip():
        return before_thought
    if (extra := prompt.removeprefix(header).strip()) and extra != closer.strip():
        return extra
    # Where even an earlier turn has an empty block, the opener looks like a part of the header.
    last = pieces(header.rstrip())[-3:]
    if not last or not TAG.fullmatch(last[-1]):
        return ""
    return "".join(last) if len(last) == 3 and last[1].isalpha() and last[1] in closer else last[-1]


def _with_thought(rendering: str | None, sequel: str) -> tuple[str, str] | None:
    """What stands before the reasoning, and what between that and its sequel."""
    before, found, after = (rendering or "").partition(THOUGHT)
    return (before, after.partition(sequel)[0]) if found and sequel in after else None


def _named_in(source: str) -> tuple[str, str] | None:
    """Many templates never write reasoning, but name its tags to open it or to cut it out."""
    closer = _CLOSING_TAG.search(source)
    return closer and (closer[0].replace("/", "", 1), f"{closer[0]}\n")
