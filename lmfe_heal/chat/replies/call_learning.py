"""Learns from probes what stands around calls, their names and their ids."""

from __future__ import annotations

import json
import re

from lmfe_heal.chat.replies.alignment import UnlearnableError, around, common_end, common_start, pieces
from lmfe_heal.chat.replies.formats import ID, INDEX, NAME, Calls, Notation
from lmfe_heal.chat.replies.notation_learning import learn_notation
from lmfe_heal.chat.replies.probes import IDS, KEYS, NAMES, TEXT, Arguments, Probes
from lmfe_heal.chat.replies.turn_learning import MAX_ENDING, Turn
from lmfe_heal.parsers.combinators.markup import TAG

_ONE, _OTHER = {KEYS[0]: 71}, {KEYS[0]: 72}
_NUMBERING = re.compile(r"(?<![A-Za-z0-9])[012](?![A-Za-z0-9])")
_RECIPIENT = re.compile(r"( to=.*)<\|channel\|>commentary\b.*<\|message\|>")


def learn_calls(probes: Probes, turn: Turn, source: str) -> tuple[Calls, ...]:
    def written(*calls: Arguments) -> str:
        text = turn.body(probes.turn(calls=calls) or "")
        for words, placeholder in ((NAMES, NAME), (IDS, ID)):
            text = re.sub("|".join(words), placeholder, text)
        return _NUMBERING.sub(INDEX, text)

    one = written(_ONE)
    notation: Notation | None = None
    if (arguments := _json_in(one, _ONE)) is None:
        arguments, notation = learn_notation(written)
    first, middle, last = around(one, NAME, arguments)

    try:
        _, _, between, _, _ = around(written(_ONE, _OTHER), NAME, arguments, NAME, "72")
    except UnlearnableError:
        between = ""
    closing = common_start(between, last)
    ending, spare = _split_ending(last.removeprefix(closing), turn.text_ending)
    spare = spare[:MAX_ENDING]
    has_short_ids = ID in one and probes.turn(calls=[_ONE], ids=["call_1"]) is None
    following = (between.removeprefix(closing),) if between else ()
    if ID in ending:  # With one call a reply, nothing tells what belongs to the call from what ends it.
        closing, ending = closing + ending, ""
    calls = Calls(
        (first.lstrip("\n"),), middle, (closing,), following, ending, spare, notation, has_short_ids
    )
    return _with_variants(calls, source)


def learn_before_calls(probes: Probes, turn: Turn, calls: Calls) -> str | None:
    rendering = probes.turn(text=TEXT, calls=[_ONE]) or ""
    before, found, after = turn.body(rendering).partition(TEXT)
    if found and NAMES[0] in before and not turn.text_opening:
        return ""  # The template moves the text behind the calls.
    if not found or NAMES[0] not in after or before.strip() != turn.text_opening.strip():
        return None
    between, first = after.partition(NAMES[0])[0], calls.first[0].strip()
    between = _NUMBERING.sub(INDEX, between.replace(IDS[0], ID)).strip()
    return between.removesuffix(first) if between.endswith(first) else None


def _json_in(text: str, arguments: Arguments) -> str | None:
    """The arguments as the template has laid them out, if they are JSON."""
    words = re.findall(r'"\w+"|\w+|\S', json.dumps(arguments))
    match = re.search(r"\s*".join(map(re.escape, words)), text)
    return match and match[0]


def _split_ending(text: str, text_ending: str) -> tuple[str, str]:
    """What closes the calls, and what ends the turn."""
    shared = common_end(text, text_ending)
    if shared.strip():
        return text.removesuffix(shared), shared
    # The turn ends in a way of its own, or its end is left to the next turn.
    last = "".join(pieces(text.rstrip())[-1:])
    if TAG.fullmatch(last) and not re.search("</|call.*end", last):
        return text[: text.rindex(last)], text[text.rindex(last) :]
    return text, text_ending


def _with_variants(calls: Calls, source: str) -> tuple[Calls, ...]:
    """Adds what models are known to write where their templates write something else."""
    [first] = calls.first
    if "<|python_tag|>" in source and first.startswith('{"name"'):
        typed = first.replace("{", '{"type": "function", ', 1)
        return (calls._replace(first=(first, typed, f"<|python_tag|>{first}", f"<|python_tag|>{typed}")),)
    # In the harmony format the recipient may follow the channel, and gpt-oss mostly puts it there.
    if match := _RECIPIENT.fullmatch(first + NAME + calls.middle):
        recipient = match[1].removesuffix(NAME)
        other = calls._replace(
            first=(f"<|channel|>commentary{recipient}",),
            middle=" <|constrain|>json<|message|>",
            next=tuple(each.replace(recipient, f"<|channel|>commentary{recipient}") for each in calls.next),
        )
        return calls, other
    return (calls,)
