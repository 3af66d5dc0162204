"""The text that a row's tokens spell."""

import codecs

from lmfe_heal.generation.stops import Stops, ends_after
from lmfe_heal.healing.healed import Seam
from lmfe_heal.vocabulary import table_of


class Detokenizer:
    def __init__(self, seam: Seam) -> None:
        self.stops = Stops((), seam.vocabulary)
        self._seam = seam
        self._piece = table_of(seam.vocabulary).piece
        self._written = bytearray()  # The pending bytes come first.
        markers = {} if seam.parser is None else seam.parser.markers
        self._marker_names = {token_id: name.encode() for name, token_id in markers.items()}

    @property
    def pending_left(self) -> int:
        """How many bytes of the prompt's end are still to be written again."""
        return max(0, len(self._seam.pending) - len(self._written))

    def piece(self, token_id: int) -> bytes:
        """The parser's special tokens stand as their names, and other ones add no text."""
        return self._marker_names.get(token_id) or self._piece(token_id) or b""

    def write(self, token_id: int) -> bool:
        """Says whether a stop string has ended the text."""
        piece = self.piece(token_id)
        self._written += piece
        start = len(self._seam.pending)
        return self.stops.cut(self._written, start=start, new_bytes=len(piece), is_whole=self._is_whole)

    def completion(self, *, is_final: bool) -> str:
        """Without an end that is half a character, or that may yet become a stop string."""
        seam = self._seam
        new = bytes(self._written[len(seam.pending) :])
        if not is_final:
            new = self.stops.settled(new)
        if seam.parser is None or seam.prefill:
            new = seam.split_character + new
        # An incremental decoder holds back a last character that is unfinished.
        return codecs.getincrementaldecoder("utf-8")(errors="replace").decode(new)

    def _is_whole(self, new: bytes) -> bool:
        seam = self._seam
        if seam.parser is not None and self._marker_names:
            return seam.parser.is_whole(seam.prefill + new)
        return ends_after(seam.state, new)
