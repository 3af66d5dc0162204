"""Markup with its placeholders filled in."""

import re

from lmfe_heal.caching import shared_cache
from lmfe_heal.chat.replies.formats import ID, INDEX, KEY, NAME
from lmfe_heal.chat.replies.notes import Role, note
from lmfe_heal.parsers.combinators.free_text import Text
from lmfe_heal.parsers.combinators.leaves import Literal
from lmfe_heal.parsers.combinators.markup import Markup, first_tag
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.shared import Shared
from lmfe_heal.parsers.combinators.transcripts import Chain
from lmfe_heal.parsers.regex.schema_pattern import language_of

_PLACEHOLDER = re.compile(f"([{NAME}{ID}{INDEX}{KEY}])")


def filled(markup: str, word: str = "", *, is_exact: bool = False, has_short_ids: bool = False) -> Node:
    """`word` is the tool's or the argument's name. It is the user's, so it is never a special token."""
    if NAME in markup or KEY in markup:
        return _filled(markup, word, is_exact, has_short_ids)
    return _shared(markup, is_exact, has_short_ids)


@shared_cache(256)
def _shared(markup: str, is_exact: bool, has_short_ids: bool) -> Node:
    return Shared(_filled(markup, "", is_exact, has_short_ids)) if markup else Chain()


def _filled(markup: str, word: str, is_exact: bool, has_short_ids: bool) -> Node:
    parts: list[Node] = []
    for piece in filter(None, _PLACEHOLDER.split(markup)):
        if piece == ID:
            pattern = "[A-Za-z0-9]{9}" if has_short_ids else "[A-Za-z0-9_.:-]{1,64}"
            parts += [note(Role.ID), Text(language_of(pattern)), note()]
        elif piece == INDEX:
            parts.append(Text(language_of("[0-9]{1,4}")))
        else:
            parts.append(Literal(word) if piece in (NAME, KEY) else Markup(piece, is_exact=is_exact))
    return Chain(*parts)


def sign_of(markup: str) -> str:
    """What free text before this markup must not hold, so that it is plain where the text ends."""
    return first_tag(_PLACEHOLDER.split(markup)[0])
