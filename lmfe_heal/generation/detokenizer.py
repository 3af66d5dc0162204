"""The text that a row's tokens spell."""

import codecs

from lmfe_heal.generation.stops import Stops, ends_after
from lmfe_heal.healing import Healed


class Detokenizer:
    def __init__(self, healed: Healed) -> None:
        self.stops = Stops((), healed._vocabulary)
        self._healed = healed
        self._written = bytearray()  # The pending bytes come first.
        markers = {} if healed._parser is None else healed._parser.markers
        self._marker_names = {token_id: name.encode() for name, token_id in markers.items()}

    @property
    def pending_left(self) -> int:
        """How many bytes of the prompt's end are still to be written again."""
        return max(0, len(self._healed.pending) - len(self._written))

    def write(self, token_id: int) -> bool:
        """Says whether a stop string has ended the text. The parser's special tokens stand as their names."""
        piece = self._marker_names.get(token_id) or self._healed._vocabulary._piece(token_id) or b""
        self._written += piece
        start = len(self._healed.pending)
        return self.stops.cut(self._written, start=start, new_bytes=len(piece), is_whole=self._is_whole)

    def completion(self, *, is_final: bool) -> str:
        """Without an end that is half a character, or that may yet become a stop string."""
        healed = self._healed
        new = bytes(self._written[len(healed.pending) :])
        if not is_final:
            new = self.stops.settled(new)
        if healed._parser is None or healed._prefill_bytes:
            new = healed._split_character + new
        # An incremental decoder holds back a last character that is unfinished.
        return codecs.getincrementaldecoder("utf-8")(errors="replace").decode(new)

    def _is_whole(self, new: bytes) -> bool:
        healed = self._healed
        if healed._parser is not None and self._marker_names:
            return healed._parser.is_whole(healed._prefill_bytes + new)
        return ends_after(healed._state, new)
