import calendar
import datetime
import fractions
import ipaddress
import random
import re
import uuid
import zoneinfo

import pydantic
import pytest
from jsonschema import Draft202012Validator

from lmfe_heal.parsers.json_schema.formats import format_named, pydantic_format
from lmfe_heal.parsers.json_schema.pydantic_formats import FinerFormats
from tests.parsers.regex.random_patterns import random_word

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

CHECKER = Draft202012Validator.FORMAT_CHECKER

# For each format: texts that are allowed, then texts that the standard or the checker rejects.
EXAMPLES = {
    "date": (["2024-02-29", "0001-12-31"], ["2023-02-29", "0000-01-01", "2024-1-01"]),
    "time": (["08:05:00Z", "23:59:59.25-08:00"], ["08:05:00", "23:59:60Z", "24:00:00Z"]),
    "date-time": (["2025-03-09T08:05:00+05:30", "2025-03-09t08:05:00z"], ["2025-03-09 08:05:00Z"]),
    "duration": (["P1Y2M3DT4H5M6S", "PT36H", "P2W"], ["P", "P1DT", "PT1.5S", "P1Y2W"]),
    "email": (["a.b+c@example.com", '"a b"@x', "a@[127.0.0.1]"], ["a..b@x", "a@-x", "é@x"]),
    "idn-email": (["é@bücher.de", "사용자@예시.kr"], ["é", ".é@x"]),
    "hostname": (["a", "x-n.xn-a.Example", "a" * 63], ["a" * 64, "a-", "a_b", "xn--x", "a." * 127 + "a"]),
    "idn-hostname": (["münchen.de", "例え.テスト", "a.b.c.d.e"], ["ab--c", "-é", "É"]),
    "ipv4": (["0.0.0.0", "255.10.1.199"], ["256.0.0.1", "01.1.1.1", "1.1.1"]),
    "ipv6": (["::", "1:2:3:4:5:6:7::", "::ffff:1.2.3.4", "fe80::A"], ["1::2::3", "::1%eth0", "12345::"]),
    "uri": (["https://u@[::1]:80/a%20b?x=/#y", "urn:a:b"], ["/a", "a:b c", "a:%2", "a://b:c"]),
    "uri-reference": (["", "../a?b", "//host", "a:b"], ["a b", "1:b", "\\"]),
    "iri": (["http://é.example/ü?ß#π", "a://[1:2:3:4:5:6:7:8]"], ["/é", "a:😀"]),
    "iri-reference": (["é/ü", "#π"], ["é ü"]),
    "uri-template": (["/a/{b}{?c,d*}{+e.f:3}"], ["{", "{}", "{a b}"]),
    "uuid": (["0a1b2c3d-4E5F-0a6b-0c7d-9e0f1a2b3c4d"], ["0a1b2c3d4e5f4a6b8c7d9e0f1a2b3c4d"]),
    "json-pointer": (["", "/a~1b//~0"], ["a", "/~", "/~2"]),
    "relative-json-pointer": (["0#", "120/a"], ["", "01", "-1", "1##"]),
    "regex": ([r"^(?:[a-z_-]+\.){1,63}(a|b(c)*?)\d{2,}$", ""], ["(", "a**", "[z-a]", "a{2,1}"]),
}


def checker_accepts(name, text):
    try:
        return CHECKER.conforms(text, name)
    except (ValueError, ArithmeticError):  # Some checkers fail on odd digits.
        return False


def trials(name):
    return 12 if name.startswith("iri") else 250  # That checker is slow.


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples(name):
    valid, invalid = EXAMPLES[name]
    assert [text for text in valid + invalid if format_named(name).surely.matches(text)] == valid


def test_every_checked_format_is_enforced():
    assert set(CHECKER.checkers) == set(EXAMPLES)
    assert format_named("int32") is None and format_named("uuid4") is None and pydantic_format("path") is None


@pytest.mark.parametrize("name", EXAMPLES)
def test_random_words_pass_the_checker(name):
    rng, ours = random.Random(0), format_named(name)
    for _ in range(trials(name)):
        word = random_word(ours.bounded[0], rng)
        assert checker_accepts(name, word) and ours.maybe.matches(word), ascii(word)


@pytest.mark.parametrize("name", EXAMPLES)
def test_near_misses_that_the_checker_accepts_are_in_maybe(name):
    rng, ours = random.Random(0), format_named(name)
    for _ in range(2 * trials(name)):
        chars = list(rng.choice(EXAMPLES[name][0]))
        at = rng.randint(0, len(chars))
        chars[at : at + rng.randint(0, 1)] = rng.choice(["", *"\n 019٣²aTZé.,:-+_/%{}@"])
        text = "".join(chars)
        assert ours.surely.matches(text) <= checker_accepts(name, text) <= ours.maybe.matches(text), ascii(
            text
        )


def test_dates_follow_the_calendar():
    dates = format_named("date").surely
    for year in range(1, 10000):
        assert dates.matches(f"{year:04}-02-29") == calendar.isleap(year)
    assert len(list(dates.after("2023").words())) == 365


def test_the_longest_idn_labels_fit():
    rng, names = random.Random(0), format_named("idn-hostname").surely
    for letters, size in (("aßžώяґ", 11), ("aß一龥가힣ぁ\u7000\uc000", 8)):
        for _ in range(200):
            name = ".".join("".join(rng.choices(letters, k=size)) for _ in range(3)) + "." + "z" * 24
            assert names.matches(name) and checker_accepts("idn-hostname", name)


PYDANTIC_TYPES = [
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, pydantic.AwareDatetime),
    *(uuid.UUID, pydantic.UUID1, pydantic.UUID3, pydantic.UUID4, pydantic.UUID5),
    *(pydantic.AnyUrl, pydantic.HttpUrl, pydantic.EmailStr, pydantic.NameEmail),
    *(ipaddress.IPv4Address, ipaddress.IPv4Interface, ipaddress.IPv4Network),
    *(ipaddress.IPv6Address, ipaddress.IPv6Interface, ipaddress.IPv6Network),
    *(pydantic.IPvAnyAddress, pydantic.IPvAnyInterface, pydantic.IPvAnyNetwork),
    *(pydantic.Base64Bytes, pydantic.Base64Str, pydantic.Base64UrlStr),
    *(fractions.Fraction, re.Pattern, zoneinfo.ZoneInfo),
]


@pytest.mark.parametrize("kind", PYDANTIC_TYPES, ids=lambda kind: str(kind)[-40:])
def test_random_words_pass_pydantic(kind):
    rng, adapter = random.Random(0), pydantic.TypeAdapter(kind)
    name = adapter.json_schema(mode="serialization")["format"]
    for _ in range(200):
        word = random_word(pydantic_format(name).bounded[0], rng)
        adapter.validate_python(word)
        assert checker_accepts(name, word), ascii(word)


@pytest.mark.parametrize(
    ("kind", "example"),
    [
        (pydantic.AnyUrl, "s3://bucket/key"),
        (pydantic.HttpUrl, "https://example.com"),
        (pydantic.FileUrl, "file:///etc/hosts"),
        (pydantic.WebsocketUrl, "wss://example.com/feed"),
        (pydantic.PostgresDsn, "postgresql://user:secret@db:5432/app"),
        (pydantic.RedisDsn, "redis://cache/0"),
    ],
)
def test_finer_formats_pass_pydantic(kind, example):
    rng, adapter = random.Random(0), pydantic.TypeAdapter(kind)
    language = pydantic_format(adapter.json_schema(schema_generator=FinerFormats)["format"]).surely
    assert language.matches(example)
    for _ in range(300):
        adapter.validate_python(random_word(language, rng))


@pytest.mark.parametrize(
    ("name", "valid", "invalid"),
    [
        ("uri", "https://example.com:8080/a?b#c", "https://example.com:65536"),
        ("email", "ada@example.co.uk", "ada@example.test"),
        ("ipv4network", "10.128.0.0/9", "10.128.0.0/8"),
        ("ipv6network", "2001:db8::/29", "2001:db8::/28"),
        ("base64", "aGVsbG8=", "aGVsbG8"),
        ("duration", "P999999Y999999M999999DT999999H999999M999999S", "P9999999Y"),
    ],
)
def test_pydantic_examples(name, valid, invalid):
    assert pydantic_format(name).surely.matches(valid) and not pydantic_format(name).surely.matches(invalid)
