"""Python types, each with ordinary values of it, and types that must be refused."""

import dataclasses
import enum
import re
from collections import Counter, OrderedDict, deque
from collections.abc import Hashable, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID

import pydantic as p
from pydantic import AliasChoices, AliasPath, BaseModel, ConfigDict, Field, TypeAdapter
from pydantic.alias_generators import to_camel
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import NotRequired, TypedDict

T = TypeVar("T")
UTC, DELHI = timezone.utc, timezone(timedelta(hours=5, minutes=30))
ID = UUID("8c1f3a52-7d4e-4b6a-9f10-2a3b4c5d6e7f")
UNCHANGED = p.AfterValidator(lambda value: value)


def where(kind, **constraints):
    return Annotated[kind, Field(**constraints)]


def configured(kind, **config):
    return TypeAdapter(kind, config=ConfigDict(**config))


def text(**constraints):
    return Annotated[str, p.StringConstraints(**constraints)]


Colour = enum.Enum("Colour", {"RED": "red", "BLUE": "blü"}, type=str)
Level = enum.IntEnum("Level", {"LOW": 1, "HIGH": 20})
Mixed = enum.Enum("Mixed", {"ONE": 1, "HALF": 0.5, "PAIR": (1, 2), "WORD": "w", "NONE": None})


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, extra="allow")
    first_name: str
    birth_year: int = 0


class Renamed(BaseModel):
    model_config = ConfigDict(populate_by_name=True, extra="forbid")
    size: int = Field(validation_alias="n")
    unit: bool = Field(False, validation_alias=AliasChoices("u", "a"))


class Paths(BaseModel):
    first: int = Field(validation_alias=AliasPath("names", 0))
    last: bool = Field(validation_alias=AliasPath("names", 2))
    city: str = Field(validation_alias=AliasPath("home", "city"))
    code: int = Field(0, validation_alias=AliasChoices(AliasPath("home", "a"), "b"))
    end: int = Field(0, validation_alias=AliasPath("c", -1))


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = 9


class Dog(BaseModel):
    kind: Literal["dog", "puppy"] = "dog"
    friend: "Annotated[Cat | Dog, Field(discriminator='kind')] | None" = None


class Left(BaseModel):
    side: Literal[Colour.RED] = Field(Colour.RED, alias="Side")


class Right(BaseModel):
    side: Literal[Colour.BLUE] = Field(Colour.BLUE, alias="Side")


class Point(BaseModel, frozen=True):
    x: where(int, ge=0, le=1) = 0
    y: bool = False


class Page(BaseModel, Generic[T]):
    items: list[T]
    more: "Page[T] | None" = None


class Strict(BaseModel, strict=True):
    count: int
    ratio: float
    day: date
    wait: timedelta
    price: Decimal
    level: Level
    pair: tuple[int, bytes]
    table: dict[int, bool]


class Trimmed(BaseModel, str_strip_whitespace=True, str_min_length=2):
    name: str


class Extras(BaseModel, extra="allow"):
    __pydantic_extra__: dict[text(max_length=2), int]
    name: str


class Hidden(BaseModel):
    secret: SkipJsonSchema[int]


@dataclasses.dataclass
class Box:
    width: p.PositiveInt
    tags: frozenset[str] = frozenset()


@p.dataclasses.dataclass(config=ConfigDict(extra="forbid"))
class Derived:
    a: int
    b: int = dataclasses.field(default=0, init=False)


class Film(TypedDict):
    title: where(str, alias="Title")
    year: NotRequired[int]


class Span(NamedTuple):
    start: int
    end: date = date.max


def repeat(word: bytes, twice: bool = False):
    return word * (1 + twice)


Tagged = Annotated[
    Annotated[Cat, p.Tag("cat")] | Annotated[Dog, p.Tag("dog")],
    p.Discriminator(
        lambda pet: "cat" if (pet["kind"] if isinstance(pet, dict) else pet.kind) == "cat" else "dog"
    ),
]
NOON = datetime(2024, 2, 29, 12, 0, 0, 250000)

ZOO = {
    "alias generator": (Camel, Camel(first_name="Ada")),
    "validation alias": (Renamed, Renamed(size=3)),
    "alias paths": (Paths,),
    "discriminator": (where(Cat | Dog, discriminator="kind"), Cat(), Dog(friend=Cat())),
    "aliased discriminator": (where(Left | Right, discriminator="side"),),
    "callable discriminator": (Tagged, Dog()),
    "generic and recursive": (Page[Level], Page[Level](items=[1], more={"items": []})),
    "strict": (Strict,),
    "stripped by config": (Trimmed, Trimmed(name="a b")),
    "typed extras": (Extras, Extras(name="a", b=1)),
    "dataclass": (Box, Box(2, frozenset("ab"))),
    "field outside init": (Derived,),
    "TypedDict": (Film, {"title": "Up"}),
    "NamedTuple": (Span, Span(1)),
    "RootModel": (p.RootModel[list[Colour]], p.RootModel[list[Colour]](["blü"])),
    "enum of all sorts": (Mixed, Mixed.HALF, Mixed.ONE),
    "literal": (Literal[1, "a", True, None, 2.5], 1, None),
    "containers": (tuple[Sequence[int], deque[bool], Counter[int], OrderedDict[Level, int]],),
    "set of anything": (set[Any], {1, "a"}),
    "set of tuples": (frozenset[tuple[Any, ...]], frozenset({(1, "a")})),
    "set of models": (where(set[Point], min_length=3), {Point(), Point(x=1), Point(y=True)}),
    "set of floats": (where(set[float], min_length=3), {1.0, 2.5, -3.0}),
    "set of decimals": (where(set[where(Decimal, max_digits=1)], min_length=4),),
    "set of lower case": (where(set[text(to_lower=True, pattern="^[aAbB]$")], min_length=2), {"a", "b"}),
    "set of stripped": (where(set[text(strip_whitespace=True, max_length=1)], min_length=3), set("abc")),
    "Hashable": (Hashable, "a"),
    "decimal": (Decimal, Decimal("-12.50"), Decimal(0)),
    "decimal range": (
        where(Decimal, gt=Decimal("-0.05"), le=Decimal("120.5")),
        Decimal("120.50"),
        Decimal(0),
    ),
    "money": (where(Decimal, max_digits=5, decimal_places=2, ge=0), Decimal("999.99"), Decimal("1.50")),
    "decimal digits": (where(Decimal, max_digits=3), Decimal("0.123"), Decimal("12.3"), Decimal(123)),
    "decimal below one": (where(Decimal, max_digits=2, decimal_places=2), Decimal("0.00")),
    "decimal places": (where(Decimal, decimal_places=1), Decimal("12345.6")),
    "quarters": (where(Decimal, multiple_of=Decimal("0.25")), Decimal("1.5"), Decimal("-3.75"), Decimal(2)),
    "nickels": (where(Decimal, multiple_of=Decimal("0.05")), Decimal("1.1"), Decimal("0.15"), Decimal(7)),
    "two and a half": (where(Decimal, multiple_of=Decimal("2.5")), Decimal("7.5"), Decimal(10)),
    "thirds": (where(Decimal, multiple_of=Decimal("0.3")),),
    "float step": (where(float, multiple_of=0.1), 0.3, -12.7),
    "float half": (where(float, multiple_of=0.5), 1e9),
    "float past 2**53": (where(float, gt=1e20, lt=1.000000000000001e20),),
    "fraction": (Fraction, Fraction(-3, 4)),
    "fraction range": (where(Fraction, gt=Fraction(-1, 3), le=Fraction(1, 10)), Fraction(1, 10), Fraction(0)),
    "complex": (complex, 1.5 - 2j, 3j),
    "byte size": (p.ByteSize, p.ByteSize(1024)),
    "bound on a union": (where(int | float, gt=3, lt=5), 4, 3.5),
    "bound after a validator": (Annotated[Decimal, UNCHANGED, Field(gt=3, max_digits=2)], Decimal("3.5")),
    "pattern after a validator": (Annotated[str, UNCHANGED, Field(pattern="^a", max_length=3)], "ab"),
    "int keys": (dict[where(int, ge=-5, lt=120), bool], {-5: True, 119: False}),
    "even keys": (dict[where(int, multiple_of=2), bool], {-4: True, 10: False, 0: True}),
    "float keys": (
        where(dict[where(float, ge=0, le=1), None], min_length=3),
        {0.0: None, 0.5: None, 1.0: None},
    ),
    "bool keys": (where(dict[bool, int], min_length=2), {True: 1, False: 0}),
    "enum keys": (dict[Colour, dict[Level, None]], {Colour.RED: {Level.HIGH: None}}),
    "literal keys": (dict[Literal["a", "b"], int], {"a": 1}),
    "UUID keys": (where(dict[UUID, None], min_length=2),),
    "date keys": (dict[date, None], {date(2024, 1, 2): None}),
    "decimal keys": (dict[Decimal, None], {Decimal("1.5"): None}),
    "pattern keys": (dict[text(pattern="^a", max_length=3), int], {"ab": 1}),
    "union keys": (dict[int | date, None], {1: None}),
    "date range": (where(date, gt=date(1999, 12, 31), le=date(2000, 3, 1)), date(2000, 2, 29)),
    "past and future": (tuple[p.PastDate, p.FutureDate, p.PastDatetime, p.FutureDatetime],),
    "datetime": (datetime, NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=DELHI)),
    "naive": (p.NaiveDatetime, NOON),
    "aware": (p.AwareDatetime, NOON.replace(tzinfo=UTC)),
    "naive range": (
        where(p.NaiveDatetime, gt=NOON, lt=NOON + timedelta(seconds=2)),
        NOON + timedelta(seconds=1),
    ),
    "aware range": (
        where(datetime, ge=NOON.replace(tzinfo=DELHI), lt=datetime(2024, 3, 3, tzinfo=UTC)),
        NOON.replace(tzinfo=DELHI),
        NOON.replace(tzinfo=UTC),
    ),
    "time": (time, time(8, 5, tzinfo=UTC), time(8, 5, 1, 5, UTC)),
    "time range": (
        where(time, ge=time(9), lt=time(17, 30)),
        time(9, tzinfo=UTC),
        time(17, 29, 59, tzinfo=UTC),
    ),
    "aware time range": (where(time, ge=time(9, tzinfo=DELHI)), time(10, tzinfo=DELHI)),
    "timedelta": (timedelta, timedelta(0), timedelta(days=400, seconds=3605.5), timedelta(hours=-1)),
    "positive timedelta": (where(timedelta, gt=timedelta(0)), timedelta(microseconds=1), timedelta(days=800)),
    "timedelta range": (
        where(timedelta, ge=timedelta(minutes=-90), lt=timedelta(days=1, seconds=1.5)),
        *(timedelta(minutes=-90), timedelta(0), timedelta(hours=23), timedelta(days=1)),
    ),
    "URL": (p.HttpUrl, p.HttpUrl("https://example.com/a?b=c")),
    "short URL": (where(p.HttpUrl, max_length=12), p.HttpUrl("http://a.bc/")),
    "long URL": (where(p.HttpUrl, min_length=20), p.HttpUrl("https://example.com/a.html")),
    "any URL": (p.AnyUrl, p.AnyUrl("s3://bucket/key")),
    "DSN of several hosts": (p.PostgresDsn, p.PostgresDsn("postgresql://me:secret@db:5432/app")),
    "DSN": (p.RedisDsn | p.AmqpDsn,),
    "e-mail": (where(p.EmailStr, max_length=20), "ada@example.com"),
    "UUIDs": (tuple[UUID, p.UUID4], (ID, ID)),
    "addresses": (tuple[IPv4Address, IPv6Address, IPv4Network, p.IPvAnyAddress],),
    "bytes": (where(bytes, min_length=2, max_length=5), b"hello", "éé".encode()),
    "base64 bytes": (
        configured(
            where(bytes, min_length=2, max_length=4), val_json_bytes="base64", ser_json_bytes="base64"
        ),
        *(b"\xff\xfe", b"abc", b"abcd"),
    ),
    "hex bytes": (
        configured(where(bytes, max_length=2), val_json_bytes="hex", ser_json_bytes="hex"),
        b"\xff",
    ),
    "Base64Bytes": (where(p.Base64Bytes, min_length=3, max_length=20), b"hello"),
    "stripped": (text(strip_whitespace=True, min_length=2, max_length=4), "a b"),
    "compiled pattern": (where(str, pattern=re.compile("^[^a-z]b$", re.IGNORECASE)), "1B"),
    "secret": (where(p.SecretStr, min_length=3),),
    "secret bytes": (where(p.SecretBytes, max_length=3),),
    "function": (repeat,),
    "path": (Path, Path("/etc/hosts")),
    "regular expression": (re.Pattern, re.compile("a+")),
    "Json": (p.Json,),
    "Json of a type": (p.Json[dict[str, list[Cat | None]]],),
    "JsonValue": (p.JsonValue, {"a": [1, None]}),
}

REFUSED = {
    "can't be hashed": set[Cat],
    "may be equal once parsed": where(set[p.HttpUrl], min_length=2),
    "list of pairs": dict[tuple[int, int], int],
    "multiples of 3": dict[where(int, multiple_of=3), int],
    "whether a path exists": p.FilePath,
    "pattern of bytes": re.Pattern[bytes],
    "check digit": p.PaymentCardNumber,
    "would import": p.ImportString,
    "can't spell a class": type[int],
    "inside Json": p.Json[p.PositiveInt],
    "gt can't be enforced": where(Any, gt=3),
    "give it a default": Hidden,
    "none of these values": enum.Enum("Pairs", {"A": (1, 2)}),
}
