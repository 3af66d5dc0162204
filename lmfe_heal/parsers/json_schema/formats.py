"""The `format` keyword: which formats are enforced, and as what."""

from collections.abc import Callable
from zoneinfo import available_timezones

from lmfe_heal.caching import shared_cache
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema import format_grammars as g
from lmfe_heal.parsers.json_schema import pydantic_grammars as p
from lmfe_heal.parsers.json_schema.pydantic_formats import URL_WITH_SCHEMES
from lmfe_heal.parsers.regex.language import ANY, Language
from lmfe_heal.parsers.regex.schema_pattern import Bounded, SchemaPattern, language_of
from lmfe_heal.parsers.regex.word_lists import one_of

Grammar = str | Callable[[], Language]


def _language(grammar: Grammar) -> Language:
    return language_of(grammar) if isinstance(grammar, str) else grammar()


class _Format(SchemaPattern):
    def __init__(self, valid: Grammar, loose: Grammar = lambda: ANY, *, most: int | None = None) -> None:
        self.valid = valid
        self.loose = loose
        self.most = most

    @cached_property
    def surely(self) -> Language:
        language, _, most = self.bounded
        return language if most is None else language & _language(f"(?s).{{0,{most}}}")

    @cached_property
    def maybe(self) -> Language:
        return _language(self.loose)

    @cached_property
    def bounded(self) -> Bounded:
        return _language(self.valid), 0, self.most


def _uri(*, relative: bool) -> _Format:
    loose = g.uri(g.LOOSE_IPV6, relative=relative, future="[Vv]") + r"\n?"
    return _Format(g.uri(g.ipv6(), relative=relative), loose)


def _iri(*, relative: bool) -> _Format:
    return _Format(
        g.uri(g.ipv6(short=False), g.UCS, g.PRIVATE, relative=relative),
        g.uri(g.ipv6(), g.UCS + g.ASTRAL, g.PRIVATE, relative=relative, future="[Vv]"),
    )


_STANDARD = {
    "date": _Format(g.DATE, g.LOOSE_DATE),
    "time": _Format(g.TIME, g.LOOSE_TIME),
    "date-time": _Format(f"{g.DATE}[Tt]{g.TIME}", f"{g.LOOSE_DATE}[Tt]{g.LOOSE_TIME}"),
    "duration": _Format(g.duration("[0-9]+"), g.LOOSE_DURATION),
    "email": _Format(g.email(g.MAIL_DOMAIN), g.LOOSE_EMAIL),
    "idn-email": _Format(g.email(g.IDN_HOSTNAME, g.NON_ASCII), g.LOOSE_EMAIL),
    "hostname": _Format(g.HOSTNAME, g.LOOSE_HOSTNAME, most=253),
    "idn-hostname": _Format(g.IDN_HOSTNAME, g.LOOSE_IDN_HOSTNAME, most=253),
    "ipv4": _Format(g.IPV4, g.IPV4),
    "ipv6": _Format(g.ipv6(), g.ipv6()),
    "uri": _uri(relative=False),
    "uri-reference": _uri(relative=True),
    "iri": _iri(relative=False),
    "iri-reference": _iri(relative=True),
    "uri-template": _Format(g.URI_TEMPLATE, g.LOOSE_URI_TEMPLATE),
    "uuid": _Format(g.UUID, g.LOOSE_UUID),
    "json-pointer": _Format(g.JSON_POINTER, g.JSON_POINTER),
    "relative-json-pointer": _Format(g.RELATIVE_JSON_POINTER, g.LOOSE_RELATIVE_JSON_POINTER),
    "regex": _Format(g.regex(depth=4), g.LOOSE_REGEX),
}

_PYDANTIC = {
    **_STANDARD,
    "duration": _Format(g.duration("[0-9]{1,6}"), g.LOOSE_DURATION),
    "email": _Format(p.EMAIL, g.LOOSE_EMAIL, most=254),
    "name-email": _Format(p.NAME_EMAIL, g.LOOSE_EMAIL, most=254),
    "uri": _Format(p.url("http", "https"), _STANDARD["uri"].loose),
    **{f"uuid{version}": _Format(p.uuid(version)) for version in range(1, 9)},
    "ipvanyaddress": _Format(g.either(g.IPV4, g.ipv6())),
    "ipv4interface": _Format(p.IPV4_INTERFACE),
    "ipv6interface": _Format(p.IPV6_INTERFACE),
    "ipvanyinterface": _Format(g.either(p.IPV4_INTERFACE, p.IPV6_INTERFACE)),
    "ipv4network": _Format(lambda: _language(p.ipv4_network())),
    "ipv6network": _Format(lambda: _language(p.ipv6_network())),
    "ipvanynetwork": _Format(lambda: _language(g.either(p.ipv4_network(), p.ipv6_network()))),
    "base64": _Format(p.base64("+/")),
    "base64url": _Format(p.base64("-_")),
    "fraction": _Format(p.FRACTION, most=1000),
    "zoneinfo": _Format(lambda: one_of(available_timezones())),
}


def format_named(name: str) -> SchemaPattern | None:
    """None for a format that the standard does not define, which is only an annotation."""
    return _STANDARD.get(name)


@shared_cache(128)
def pydantic_format(name: str) -> SchemaPattern | None:
    """As `format_named`, for a schema that pydantic wrote: what is allowed also passes its validation."""
    if name.startswith(URL_WITH_SCHEMES):
        return _Format(p.url(*filter(None, name.removeprefix(URL_WITH_SCHEMES).split(","))))
    return _PYDANTIC.get(name)
