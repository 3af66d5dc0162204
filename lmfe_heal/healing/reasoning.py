"""Finds the block of reasoning that a prompt has begun."""

import re

from lmfe_heal.healing.prefill import find_prefill
from lmfe_heal.parsers.recognizer import Recognizer


def find_reasoning(text: str, parser: Recognizer) -> str:
    """The end of `text` from its last opening marker, if that begins an unfinished output, or ""."""
    assert parser.reasoning_markers is not None
    opener, closer = parser.reasoning_markers
    before, found, block = text.rpartition(opener)
    # In the middle of a line, a marker with text after it is more likely a mention, as in an instruction.
    is_mentioned = block.strip() and before.rpartition("\n")[2].strip() and not before.endswith((">", "]"))
    if not found or is_mentioned:
        return ""
    answer = block.partition(closer)[2].lstrip()
    return opener + block if not answer or find_prefill(answer, parser.answer_recognizer) == answer else ""


def reasoning_in_chat(text: str, begun: str, parser: Recognizer) -> str:
    """The end of a rendered chat from the marker where its template or the assistant opens the block."""
    assert parser.reasoning_markers is not None
    opener, closer = parser.reasoning_markers
    if (opener in begun or closer in begun) and opener in text:
        return text[text.rindex(opener) :]  # A template may lay the message's block out anew.
    empty = re.search(rf"{re.escape(opener)}\s*(?:{re.escape(closer)}\s*)?\Z", text.removesuffix(begun))
    return empty[0] + begun if empty else ""
