"""lm-format-enforcer's constants."""

from lmfe_heal.parsers.characters.consts import *  # noqa: F403

BACKSLASH = "\\"
BACKSLASH_ESCAPING_CHARACTERS = '"\\/bfnrt'
BACKSLACH_UNICODE_ESCAPE = "u"  # Spelled as programs import it.
