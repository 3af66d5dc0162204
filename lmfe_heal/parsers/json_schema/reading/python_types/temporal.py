"""Dates, times and durations, with their bounds, in the ISO 8601 forms that pydantic dumps."""

from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import Any

from pydantic import TypeAdapter

from lmfe_heal.parsers.json_schema.format_grammars import DATE, either
from lmfe_heal.parsers.json_schema.reading.python_types.parts import BOUNDS, Core, Json, matching
from lmfe_heal.parsers.json_schema.reading.python_types.ranges import fixed_width, signed, unsigned

_MICROSECONDS = r"(?:\.[0-9]{1,6})?"
_HOUR_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_CLOCK = f"{_HOUR_MINUTE}:[0-5][0-9]{_MICROSECONDS}"
_OFFSET = f"(?:Z|[-+]{_HOUR_MINUTE})"
_DAY = timedelta(days=1)
_TIME_TO_WRITE = timedelta(minutes=10)  # What is in the future now must still be so once it is written.


def _bounds(core: Core, kind: type) -> list[tuple[Any, bool, bool]]:
    """Each as (bound, upper, strict). Past and future go by the clock now."""
    bounds = [
        (bound if type(bound) is kind else TypeAdapter(kind).validate_python(bound), *sides)
        for name, sides in BOUNDS.items()
        if (bound := core.get(name)) is not None
    ]
    if "now_op" in core:
        offset, past = core.get("now_utc_offset"), core["now_op"] == "past"
        zone = None if offset is None else timezone(timedelta(seconds=offset))
        now = datetime.now(timezone.utc).astimezone(zone) + (timedelta() if past else _TIME_TO_WRITE)
        bounds.append((now.date() if kind is date else now, past, True))
    return bounds


def day(core: Core) -> Json:
    ranges = [fixed_width(bound.isoformat(), *sides) for bound, *sides in _bounds(core, date)]
    return {**(matching(*ranges) if ranges else {"type": "string"}), "format": "date"}


def moment(core: Core) -> Json:
    """A `datetime` or a `time`."""
    kind, zone = datetime if core["type"] == "datetime" else time, core.get("tz_constraint")
    if isinstance(zone, int):
        offset = _offset(timedelta(seconds=zone))
    elif zone == "naive":
        offset = ""
    else:
        offset = _OFFSET  # pydantic can do without, but the format in the type's own JSON Schema can't.
    form = (f"{DATE}T" if kind is datetime else "") + _CLOCK + offset
    return matching(form, *[_beside(*bound) for bound in _bounds(core, kind)])


def _offset(offset: timedelta) -> str:
    hours, minutes = divmod(int(abs(offset).total_seconds()) // 60, 60)
    return f"[{'-' if offset.days < 0 else '+'}]{hours:02}:{minutes:02}" if offset else "(?:Z|[-+]00:00)"


def _beside(bound: Any, upper: bool, strict: bool) -> str:
    """pydantic compares instants where both sides have an offset, and clock readings otherwise."""

    def reading(at: Any) -> str:
        return fixed_width(at.isoformat(), upper, strict)

    local, offset = bound.replace(tzinfo=None), bound.utcoffset()
    if offset is None:
        return f"{reading(local)}{_OFFSET}?"
    forms = [f"{reading(local)}(?:{_offset(offset)})?"]
    if isinstance(bound, datetime) and datetime.min + 2 * _DAY < local < datetime.max - 2 * _DAY:
        utc = local - offset
        forms += [reading(utc) + _offset(timedelta()), reading(utc + (-_DAY if upper else _DAY)) + _OFFSET]
    return either(*forms)


_UNITS = (("Y", 365 * 86400), ("D", 86400), ("H", 3600), ("M", 60))
_NOT_EMPTY = "-?P.*[YMWDHS]"
_COUNT = "[0-9]{1,6}"
_ANY_DURATION = (
    f"-?P(?:(?:{_COUNT}Y)?(?:{_COUNT}M)?(?:{_COUNT}D)?"
    f"(?:T(?:{_COUNT}H)?(?:{_COUNT}M)?(?:{_COUNT}{_MICROSECONDS}S)?)?|{_COUNT}W)"
)
_CARRIED_DURATION = (
    "-?P(?:[1-9][0-9]{0,5}Y)?(?:(?:[1-9][0-9]?|[12][0-9]{2}|3[0-5][0-9]|36[0-4])D)?"
    f"(?:T(?:(?:1?[0-9]|2[0-3])H)?(?:[1-5]?[0-9]M)?(?:[1-5]?[0-9]{_MICROSECONDS}S)?)?"
)
"""No unit holds as much as the next larger one, so the first that differs decides a comparison."""


def duration(core: Core) -> Json:
    ranges = [
        signed(Decimal(bound // timedelta(microseconds=1)).scaleb(-6), upper, strict, _length)
        for bound, upper, strict in _bounds(core, timedelta)
    ]
    return matching(_CARRIED_DURATION if ranges else _ANY_DURATION, _NOT_EMPTY, *ranges)


def _length(seconds: Decimal, upper: bool, strict: bool) -> str:
    forms, equal = [], "P"
    for index, (unit, size) in enumerate(_UNITS):
        count, seconds = divmod(seconds, size)
        later = "".join([name for name, _ in _UNITS[index + 1 :]])
        if count or not upper:
            optional = "?" * upper
            forms.append(f"{equal}T?(?:{unsigned(count, upper, True)}{unit}){optional}[0-9.T{later}S]*")
        equal += f"T?(?:{count:f}{unit})" + "?" * (not count)
    takes_zero = (upper and seconds > 0) or (not strict and not seconds)
    last = f"{equal}T?(?:{unsigned(seconds, upper, strict)}S)" + "?" * takes_zero
    return either(*forms, last)
