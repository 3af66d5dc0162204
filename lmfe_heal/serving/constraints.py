"""From a request's arguments to its matcher: in the front end to admit it, and in each worker to run it."""

import hashlib

from pydantic import TypeAdapter, ValidationError

from lmfe_heal.errors import UsageError, VocabularyError
from lmfe_heal.healing import Healed
from lmfe_heal.healing.branches import Branch, as_ids
from lmfe_heal.lazy import cached_property
from lmfe_heal.masking import Matcher
from lmfe_heal.serving.arguments import PREFIX, Arguments, Spelling
from lmfe_heal.serving.parser_cache import shared_cache
from lmfe_heal.vocabulary import Vocabulary, table_of

_SPELLINGS = TypeAdapter(list[Spelling])


class Constraints:
    """For one model, whose logits have `width` columns."""

    def __init__(self, vocabulary: Vocabulary, width: int) -> None:
        self.vocabulary = vocabulary
        self.fault_token = _spare_token(vocabulary, width)
        """A worker has no way to fail one request. It forces this token, which it otherwise forbids."""

    @cached_property
    def digest(self) -> str:
        return digest_of(self.vocabulary)

    def healed(self, arguments: Arguments) -> Healed:
        vocabulary = self.vocabulary
        if arguments.vocabulary is not None and arguments.vocabulary != self.digest:
            raise VocabularyError("the client's tokenizer is not the server's; name the right one")
        parser = shared_cache().parser_for(arguments)
        parser = parser and parser.bound(vocabulary.special_tokens, vocabulary.eos_token_ids)
        if parser and self.fault_token in parser.markers.values():
            raise UsageError(f"token {self.fault_token} signals a fault here, so it can't be a marker")
        pending = bytes.fromhex(arguments.pending)
        return Healed(
            input_ids=[],
            pending=pending,
            prefill=arguments.prefill,
            mode="",
            _vocabulary=vocabulary,
            _parser=parser,
            _split_character=bytes.fromhex(arguments.split_character),
            _branch=None if arguments.spellings is None else self._branch(arguments.spellings, pending),
        )

    def matcher(self, arguments: Arguments) -> Matcher:
        matcher = self.healed(arguments).matcher(max_tokens=arguments.budget)
        for token_id in arguments.written:
            matcher.advance(token_id)
        return matcher

    def _branch(self, text: str, pending: bytes) -> Branch:
        """The token sequences that the client's healing mode allows. The parser still judges each."""
        wrong = UsageError(f"{PREFIX}spellings does not list ways to write the pending bytes")
        try:
            spellings = _SPELLINGS.validate_json(text)
        except ValidationError:
            raise wrong from None
        root = Branch()
        for path, leaves in spellings:
            branch, rest = root, pending
            for token_id in path:
                piece = table_of(self.vocabulary).piece(token_id)
                if not piece or piece == rest or not rest.startswith(piece):
                    raise wrong
                branch, rest = branch.inner.setdefault(token_id, Branch()), rest[len(piece) :]
            if not leaves or min(leaves) < 0 or max(leaves) >= len(self.vocabulary):
                raise wrong
            branch.leaves = as_ids(leaves)
        return root


def digest_of(vocabulary: Vocabulary) -> str:
    """Of the tokens that are text, as engines differ on the rest."""
    pieces = [piece or b"" for piece in vocabulary.pieces]
    return hashlib.sha256(b"\0".join(pieces).rstrip(b"\0")).hexdigest()[:16]


def _spare_token(vocabulary: Vocabulary, width: int) -> int:
    """A byte that no UTF-8 holds, or else the last token that is neither text nor an end."""
    spare = list(table_of(vocabulary).tree.prefixes_of(b"\xff")) or [
        token_id
        for token_id, piece in enumerate(vocabulary.pieces[:width])
        if piece is None and token_id not in vocabulary.eos_token_ids
    ]
    if not spare:
        raise VocabularyError("the vocabulary has no spare token with which to signal a fault")
    return int(spare[-1])
