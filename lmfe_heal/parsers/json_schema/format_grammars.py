"""The grammars of the string formats, as patterns that must match the whole text.

A plain name is valid under both the standard and the `jsonschema` package's checker. A `LOOSE_` one covers
all that either accepts; several of those checkers end in `$`, and so let a last newline through.
"""

from string import ascii_lowercase, ascii_uppercase, digits

HEX = "[0-9A-Fa-f]"
ALNUM = "[A-Za-z0-9]"


def either(*options: str) -> str:
    return f"(?:{'|'.join(options)})"


# Dates and times: RFC 3339. The checkers know no year 0 and no leap second.

_YEAR = "(?:[1-9][0-9]{3}|0(?:[1-9][0-9]{2}|0(?:[1-9][0-9]|0[1-9])))"
_FOURTH = "(?:0[48]|[2468][048]|[13579][26])"
_MONTH_DAY = (
    "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
)
_HOUR_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_AFTER_SECONDS = rf"(?:\.[0-9]+)?(?:[Zz]|[+-]{_HOUR_MINUTE})"

DATE = f"(?:{_YEAR}-{_MONTH_DAY}|(?:[0-9]{{2}}{_FOURTH}|{_FOURTH}00)-02-29)"
LOOSE_DATE = f"(?:{DATE}|0000-(?:{_MONTH_DAY}|02-29))"
TIME = f"{_HOUR_MINUTE}:[0-5][0-9]{_AFTER_SECONDS}"
LOOSE_TIME = rf"{_HOUR_MINUTE}:(?:[0-5][0-9]|60){_AFTER_SECONDS}\n?"


def duration(n: str) -> str:
    """With `n` for each number. No unit may be skipped between two that are present."""
    time = f"T(?:{n}H(?:{n}M(?:{n}S)?)?|{n}M(?:{n}S)?|{n}S)"
    return f"P(?:(?:{n}Y(?:{n}M(?:{n}D)?)?|{n}M(?:{n}D)?|{n}D)(?:{time})?|{time}|{n}W)"


_N = "[-+0-9.,eE]+"
LOOSE_DURATION = either(
    f"(?i:{duration('[0-9]+')})",
    f"[-+]?P(?=.*[YMDWHS]\\Z)(?:{_N}Y)?(?:{_N}M)?(?:{_N}D)?(?:{_N}W)?"
    f"(?:(?:{_N})?T(?:{_N}H)?(?:{_N}M)?(?:{_N}S)?)?",
    f"[-+]?P{_N}T(?s:.*)[YMDWHS]",
)

# Addresses: RFC 3986.

OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
IPV4 = rf"{OCTET}(?:\.{OCTET}){{3}}"
H16 = f"{HEX}{{1,4}}"


def ipv6(ipv4: str = IPV4, *, fewest_omitted: int = 1, short: bool = True) -> str:
    """`short` lets a `::` stand for more groups than `fewest_omitted`."""
    last_two = f"(?:{H16}:{H16}|{ipv4})"
    forms = [f"(?:{H16}:){{6}}{last_two}"]
    for after in range(9 - fewest_omitted):
        before = 8 - fewest_omitted - after
        head = f"{H16}(?::{H16}){{{0 if short else before - 1},{before - 1}}}" if before else ""
        tail = f"(?:{H16}:){{{after - 2}}}{last_two}" if after > 1 else H16 * after
        forms.append(f"(?:{head}){'?' * short}::{tail}")
    return either(*forms)


# Host names: RFC 1123. A label that starts with xn-- must be valid Punycode, which is not regular.

_LDH = "[A-Za-z0-9-]"


def _label_end(most: int) -> str:
    return f"{_LDH}{{0,{most - 1}}}{ALNUM}"


# Spelled out, because a lookahead would make every length check a search.
LABEL = either(
    f"[A-WYZa-wyz0-9](?:{_label_end(62)})?",
    f"[Xx](?:[A-MO-Za-mo-z0-9](?:{_label_end(61)})?|-{_label_end(61)})?",
    f"[Xx][Nn](?:{ALNUM}(?:{_label_end(60)})?|-{ALNUM}(?:{_label_end(59)})?)?",
)
HOSTNAME = rf"(?:{LABEL}\.)*{LABEL}"
_LOOSE_LABEL = r"[a-z\d](?:[-a-z\d]{0,61}[a-z\d])?"
LOOSE_HOSTNAME = rf"(?i)(?:{_LOOSE_LABEL}\.)*{_LOOSE_LABEL}\.?\n?"

UNRESERVED_LABEL = f"(?![^.]{{2}}--){ALNUM}(?:{_label_end(62)})?"
"""IDNA reserves every label that has hyphens in its third and fourth places."""

# Left-to-right letters that IDNA 2008 allows anywhere. Such labels are short enough for any Punycode to fit.
_ALPHABETIC = "a-z0-9ß-öø-ÿāăąćčďđēėęěğīįıķĺļľłńņňōőœŕřśşšţťūůűųźżžșțά-ώа-џґ"
_SYLLABIC = "ぁ-ゖァ-ヺー一-龥가-힣"
_U_LABEL = either(
    f"(?![^.]{{2}}--)[{_ALPHABETIC}](?:[-{_ALPHABETIC}]{{0,9}}[{_ALPHABETIC}])?",
    f"[{_ALPHABETIC}{_SYLLABIC}]{{1,8}}",
    UNRESERVED_LABEL,
)
IDN_HOSTNAME = either(
    rf"(?:{UNRESERVED_LABEL}\.)*{UNRESERVED_LABEL}", rf"{_U_LABEL}(?:\.{_U_LABEL}){{0,2}}(?:\.[a-z]{{1,24}})?"
)
LOOSE_IDN_HOSTNAME = r"(?![-.])(?:[-.A-Za-z0-9]|[^\x00-\x7f])+"

# Mail: RFC 5321 and RFC 6531. The checker only looks for an @.

ATEXT = "A-Za-z0-9!#$%&'*+/=?^_`{|}~\\-"
NON_ASCII = r"\x80-\U0010ffff"
MAIL_DOMAIN = rf"{ALNUM}(?:{_LDH}*{ALNUM})?(?:\.{ALNUM}(?:{_LDH}*{ALNUM})?)*"
LOOSE_EMAIL = "(?s).*@.*"


def email(domain: str, more_text: str = "") -> str:
    atom = f"[{ATEXT}{more_text}]+"
    quoted = rf'"(?:[ !#-\[\]-~{more_text}]|\\[ -~])*"'
    return rf"(?:{atom}(?:\.{atom})*|{quoted})@(?:{domain}|\[(?:{IPV4}|IPv6:{ipv6(fewest_omitted=2)})\])"


# URIs: RFC 3986 and RFC 3987. The IRI checker knows no astral character, and no :: for more than one group.

URI_TEXT = r"A-Za-z0-9._~!$&'()*+,;=\-"
UCS = r"\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"
PRIVATE = r"\ue000-\uf8ff"
ASTRAL = r"\U00010000-\U0010fffd"
LOOSE_IPV6 = ipv6(r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}")


def uri_char(more: str) -> str:
    return f"(?:[{URI_TEXT}{more}]|%{HEX}{{2}})"


def query_and_fragment(letters: str = "", private: str = "") -> str:
    return rf"(?:\?{uri_char(letters + private + ':@/?')}*)?(?:#{uri_char(letters + ':@/?')}*)?"


def uri(address: str, letters: str = "", private: str = "", *, relative: bool, future: str = "v") -> str:
    """`letters` may stand wherever an ASCII letter may, after the scheme; `private` in the query too."""
    path = f"{uri_char(letters + ':@/')}*"
    host = rf"(?:\[(?:{address}|{future}{HEX}+\.[{URI_TEXT}:]+)\]|{uri_char(letters)}*)"
    authority = f"(?:{uri_char(letters + ':')}*@)?{host}(?::[0-9]*)?"
    rootless = uri_char(letters + ":@") + path
    rooted = f"//{authority}(?:/{path})?|/(?:{rootless})?|"
    scheme = "[A-Za-z][A-Za-z0-9+.-]*:"
    if relative:
        start = f"(?:(?:{scheme})?(?:{rooted})|{scheme}{rootless}|{uri_char(letters + '@')}+(?:/{path})?)"
    else:
        start = f"{scheme}(?:{rooted}|{rootless})"
    return start + query_and_fragment(letters, private)


# URI templates: RFC 6570. The checker takes no prefix length of four digits, and no % at the start of a name.

_VARIABLE_CHAR = f"(?:[A-Za-z0-9_]|%{HEX}{{2}})"
_VARIABLE = rf"[A-Za-z0-9_](?:\.?{_VARIABLE_CHAR})*(?::[1-9][0-9]{{0,2}}|\*)?"
_PLANES = "".join(rf"\U{plane:04x}0000-\U{plane:04x}fffd" for plane in (*range(1, 14), 15, 16))
_LITERAL = rf"[!#$&-;=?-\[\]_a-z~{UCS}{PRIVATE}{_PLANES}]"
URI_TEMPLATE = rf"(?:{_LITERAL}|%{HEX}{{2}}|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"
LOOSE_URI_TEMPLATE = r"(?:[^{}]|\{[^}]+\})*"

UUID = f"{HEX}{{8}}-{HEX}{{4}}-{HEX}{{4}}-{HEX}{{4}}-{HEX}{{12}}"
_U = r"[\dA-Fa-f\s_+Xx{}urni:-]"  # All that `uuid.UUID` strips or `int` reads.
LOOSE_UUID = f"{_U}{{8}}-{_U}{{4}}-{_U}{{4}}-{_U}{{4}}-{_U}{{12,}}"

# Pointers: RFC 6901. The checker takes no digit after a 0 in a relative one.

JSON_POINTER = "(?:/(?:[^~]|~[01])*)?"
RELATIVE_JSON_POINTER = f"(?:0|[1-9]+0?)(?:#|{JSON_POINTER})"
LOOSE_RELATIVE_JSON_POINTER = rf"[\d\p{{No}}]+(?:[+-][0-9]+)?(?:#|{JSON_POINTER})"


def regex(depth: int) -> str:
    """Patterns that ECMA-262 and Python both compile, with groups nested up to `depth` deep."""
    escape = rf"\\(?:[dDsSwWfnrtv^$\\.*+?()\[\]{{}}|/]|x{HEX}{{2}}|u{HEX}{{4}})"
    alphabets = (digits, ascii_lowercase, ascii_uppercase)
    ranges = either(*(f"{first}-[{first}-{alphabet[-1]}]" for alphabet in alphabets for first in alphabet))
    member = rf"(?:[^\\\[\]^-]|{escape}|\\-|{ranges})"
    char_class = rf"\[\^?-?{member}(?:{member}|\^)*-?\]"
    ordered = either(
        *(f"{first},[{first}-9]" for first in digits),
        *(f"{first}[0-9],(?:{first}9|[{int(first) + 1}-9][0-9])" for first in digits[1:-1]),
        *(f"[0-9]{{1,{size}}},[1-9][0-9]{{{size},4}}" for size in (1, 2, 3)),
    )
    repeat = rf"(?:(?:[*+?]|\{{(?:[0-9]{{1,5}},?|{ordered})\}})\??)?"
    atom = rf"[^\\^$*+?()\[\]{{}}|]|{escape}|{char_class}"
    pattern = flat = rf"(?:(?:{atom}){repeat}|[$^|]|\\[bB])*"
    for _ in range(depth):
        pattern = rf"(?:(?:{atom}|\((?:\?:)?{pattern}\)){repeat}|\(\?[=!]{flat}\)|[$^|]|\\[bB])*"
    return pattern


LOOSE_REGEX = r"(?s)(?:[^*+?)].*)?"
