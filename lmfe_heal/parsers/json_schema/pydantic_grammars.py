"""Formats as pydantic's types validate them. A grammar suits all the types that share its format."""

import re
from string import ascii_lowercase, ascii_uppercase, digits

from lmfe_heal.parsers.json_schema import format_grammars as g
from lmfe_heal.parsers.json_schema.format_grammars import ALNUM, H16, HEX, IPV4, either, ipv6, uri_char

_LABEL = f"{ALNUM}+(?:-{ALNUM}+)*"
"""Has no double hyphen, and so can't be taken for Punycode."""

_SPECIAL_USE = "(?ai:arpa|invalid|local|localhost|onion|test)"
EMAIL = (
    rf"(?=[^@]{{1,64}}@)[{g.ATEXT}]+(?:\.[{g.ATEXT}]+)*@"
    rf"(?:(?=[^.]{{1,63}}\.){_LABEL}\.)+(?!{_SPECIAL_USE}(?!{ALNUM}))[A-Za-z]{{2,63}}"
)
NAME_EMAIL = f"(?:{ALNUM}+(?: {ALNUM}+)* <{EMAIL}>|{EMAIL})"

_PORT = "(?:[0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
# A host whose last label starts with a digit would be read as an IPv4 address.
_HOST = rf"(?:(?:{_LABEL}\.)*[A-Za-z]{ALNUM}*(?:-{ALNUM}+)*|{IPV4}|\[{ipv6()}\])"
_AFTER_SCHEME = (
    rf"://(?:{uri_char(':')}+@)?{_HOST}(?::{_PORT})?(?:/{uri_char(':@/')}*)?{g.query_and_fragment()}"
)
_FILE_URL = f"file:///{uri_char(':@/')}*"
_ANY_URL = either(
    f"(?!file:)[a-z][a-z0-9+.-]*{_AFTER_SCHEME}",
    _FILE_URL,
    f"(?:data|mailto|tel|urn):{uri_char(':@')}{uri_char(':@/')}*{g.query_and_fragment()}",
)


def url(*schemes: str) -> str:
    if not schemes:
        return _ANY_URL
    networked = [re.escape(scheme) for scheme in schemes if scheme != "file"]
    forms = [either(*networked) + _AFTER_SCHEME] if networked else []
    return either(*forms, _FILE_URL) if "file" in schemes else forms[0]


FRACTION = r"-?[0-9]+(?:/[1-9][0-9]*|\.[0-9]+)?"


def uuid(version: int) -> str:
    return f"{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-[89ABab]{HEX}{{3}}-{HEX}{{12}}"


def _numbers(start: int, stop: int, step: int = 1) -> str:
    by_tens: dict[str, str] = {}
    for number in map(str, range(start, stop, step)):
        by_tens[number[:-1]] = by_tens.get(number[:-1], "") + number[-1]
    return either(*(f"{tens}[{units}]" for tens, units in by_tens.items()))


IPV4_INTERFACE = f"{IPV4}(?:/{_numbers(0, 33)})?"
IPV6_INTERFACE = f"{ipv6()}(?:/{_numbers(0, 129)})?"


def ipv4_network() -> str:
    """Every bit after the prefix is 0."""
    forms = [IPV4, r"0\.0\.0\.0/0"]
    for prefix in range(1, 33):
        whole, last_bit = divmod(prefix - 1, 8)
        partial = _numbers(0, 256, 128 >> last_bit)
        forms.append(rf"(?:{g.OCTET}\.){{{whole}}}{partial}(?:\.0){{{3 - whole}}}/{prefix}")
    return either(*forms)


def ipv6_network() -> str:
    """The groups up to the prefix and then `::`, or a single address."""
    forms = [f"{ipv6()}(?:/128)?", f"::/{_numbers(0, 129)}"]
    for groups in range(1, 8):
        head = f"(?:{H16}:){{{groups - 1}}}"
        forms.append(f"{head}{H16}::/{_numbers(16 * groups, 129)}")
        for spare in range(1, 16):
            zeros, bits = divmod(spare, 4)
            digit = "".join(f"{value:x}{value:X}" for value in range(0, 16, 1 << bits))
            forms.append(f"{head}{HEX}{{0,{3 - zeros}}}[{digit}]0{{{zeros}}}::/{16 * groups - spare}")
    return either(*forms)


def base64(last_two: str) -> str:
    """The encoding of ASCII text. `Base64Str` has the same format as `Base64Bytes`, and must decode."""
    alphabet = ascii_uppercase + ascii_lowercase + digits + last_two

    def without(bits: int) -> str:
        return f"[{re.escape(''.join(char for value, char in enumerate(alphabet) if not value & bits))}]"

    first, second, third = without(0b100000), without(0b001000), without(0b000010)
    padded = f"{first}(?:{without(0b001111)}==|{second}{without(0b000011)}=)"
    return f"(?:{first}{second}{third}{without(0)})*(?:{padded})?"
