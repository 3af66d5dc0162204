"""A prompt as token ids, and the part of the output that it already holds."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lmfe_heal.errors import UsageError, VocabularyError
from lmfe_heal.healing.prefill import LOOK_BACK, find_prefill, may_be_mid_document
from lmfe_heal.healing.reasoning import find_reasoning, reasoning_in_chat
from lmfe_heal.healing.rollback import last_bytes, last_pieces, spell
from lmfe_heal.parsers.public.arguments import utf8
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.vocabulary import Vocabulary, encoder_of

_LONGEST_CHARACTER = 4


class IdsWithImages(list[int]):
    """A prompt in which some tokens stand for images. Only the engine knows what `images` is."""

    def __init__(self, ids: Sequence[int], images: Any) -> None:
        super().__init__(ids)
        self.images = images


@dataclass(frozen=True)
class Prompt:
    ids: Sequence[int]
    vocabulary: Vocabulary
    text: str | None = None
    """What the user wrote after the last special token, if the prompt came as text."""

    @classmethod
    def read(cls, prompt: Any, vocabulary: Vocabulary, special_tokens: bool) -> Prompt:
        if isinstance(prompt, str):
            return cls._encode(prompt, vocabulary, special_tokens)
        if hasattr(prompt, "tolist"):
            is_batch_of_one = getattr(prompt, "ndim", 1) == 2 and len(prompt) == 1
            prompt = (prompt[0] if is_batch_of_one else prompt).tolist()
        if not isinstance(prompt, Sequence) or isinstance(prompt, bytes | bytearray):
            raise UsageError(f"a prompt is text or a list of token ids, not {type(prompt).__name__}")
        if not prompt and (encoder := encoder_of(vocabulary)):
            prompt = encoder.start_ids
        return cls(prompt, vocabulary)

    @classmethod
    def _encode(cls, text: str, vocabulary: Vocabulary, special_tokens: bool) -> Prompt:
        encoder = encoder_of(vocabulary)
        if encoder is None:
            raise VocabularyError(
                "this vocabulary can't encode text: pass token ids, or build it with encode="
            )
        utf8(text, "the prompt")
        start = list(encoder.start_ids)
        if not special_tokens:
            return cls(start + encoder.encode(text), vocabulary, text)
        ids = encoder.encode_special(text)
        names = {token: name for name, token in vocabulary.special_tokens.items()}
        last_name = next((names[token] for token in reversed(ids) if token in names), None)
        if last_name is not None:
            text = text.rpartition(last_name)[2]
        return cls(ids if ids[: len(start)] == start else start + ids, vocabulary, text)

    def split_character(self) -> bytes:
        """The first bytes of the character that the ids end inside, if they do."""
        return self._decode_end(0)[1]

    def prefill(self, wanted: str, parser: Recognizer | None) -> str:
        """The output's whole characters in the prompt, for a `prefill=` option."""
        if not isinstance(wanted, str):
            raise UsageError(
                f'prefill is "auto", "" or the text that the prompt ends with, not {wanted!r:.80}'
            )
        if wanted == "auto":
            if parser is not None and parser.reasoning_markers:
                return find_reasoning(self._marked_text(LOOK_BACK, parser), parser)
            if parser is None or not parser.root_openers:
                return ""
            return find_prefill(self._search_window(), parser)
        if parser is not None and self._ends_with_markers(wanted, parser):
            return wanted
        if wanted and not self._ends_with(wanted):
            raise UsageError(
                f"the prefill must be the end of the prompt, but it ends in {wanted[-40:]!r} "
                f"and the prompt in {self._last_text(40)[-40:]!r}"
            )
        return wanted

    def prefill_in_chat(self, begun: str, parser: Recognizer | None) -> str:
        """The same for "auto" in a chat, where only the template and the assistant's `begun` hold any."""
        if parser is None or not parser.reasoning_markers:
            return find_prefill(begun, parser)
        parser = parser.bound(self.vocabulary.special_tokens, self.vocabulary.eos_token_ids)
        text = self._marked_text(len(utf8(begun, "the prefill")) + LOOK_BACK, parser)
        return reasoning_in_chat(text, begun, parser)

    def _search_window(self) -> str:
        """Enough of the prompt's end to hold any document that is open there."""
        size = LOOK_BACK
        while len((text := self._last_text(size)[-size:]).encode()) >= size and may_be_mid_document(text):
            size *= 4
        return text

    def _ends_with_markers(self, text: str, parser: Recognizer) -> bool:
        return bool(parser.markers) and self._marked_text(len(utf8(text, "the prefill")), parser).endswith(
            text
        )

    def _marked_text(self, size: int, parser: Recognizer) -> str:
        """As `_last_text`, but it reaches past the parser's own special tokens, and shows their names."""
        ids, text = self.ids, self.text or ""
        if len(text) >= size:
            return text
        if self.text is not None:  # It stands for the tokens after the last special one.
            ids = ids[: len(ids) - sum(1 for _ in last_pieces(ids, self.vocabulary))]
        names = {token: name.encode() for name, token in parser.markers.items()}
        pieces, missing = [], size - len(text)
        for piece in last_pieces(ids, self.vocabulary, names):
            pieces.append(piece)
            if (missing := missing - len(piece.decode(errors="ignore"))) <= 0:
                break
        return _decode(b"".join(reversed(pieces)))[0] + text

    def _ends_with(self, text: str) -> bool:
        if self._last_text(len(utf8(text, "the prefill"))).endswith(text):
            return True
        encoder = encoder_of(self.vocabulary)
        if self.text is not None or encoder is None:
            return False
        # The ids may be of a tokenizer that normalises, or that adds a space.
        spelled = spell(encoder.encode(text), self.vocabulary).removeprefix(b" ")
        return bool(spelled) and last_bytes(self.ids, self.vocabulary, len(spelled)).endswith(spelled)

    def _last_text(self, size: int) -> str:
        return self._decode_end(size)[0] if self.text is None else self.text

    def _decode_end(self, size: int) -> tuple[str, bytes]:
        """The characters in the last `size` bytes or more, and the bytes of an unfinished one after them."""
        return _decode(last_bytes(self.ids, self.vocabulary, size + _LONGEST_CHARACTER))


def _decode(data: bytes) -> tuple[str, bytes]:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    return decoder.decode(data), decoder.getstate()[0]
