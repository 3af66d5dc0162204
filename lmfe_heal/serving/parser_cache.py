"""The parser that a request asks for. Requests with the same text share one, and so its masks."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cache

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.limits import Limits, limits_from_environment
from lmfe_heal.parsers.metering import nesting_error
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.serving import descriptions
from lmfe_heal.serving.arguments import PREFIX, Arguments, parsed

CAPACITY = 128 << 20
"""Bytes, for the parsers as they are built. What they remember as they run is bounded by `caching`."""

_BYTES_PER_PARSER = 32_000
_BYTES_PER_CHARACTER = 100

_Key = tuple[Hashable, ...]

lent_parsers: dict[str, Recognizer] = {}
"""Parsers that are code, by key. Only the engine's owner puts them here, and never a request."""


class ParserCache:
    """The least recently used go first."""

    def __init__(self, limits: Limits, capacity: int = CAPACITY) -> None:
        self._limits = limits
        self._room = capacity
        self._parsers: OrderedDict[_Key, Recognizer] = OrderedDict()
        self._lock = threading.Lock()

    def parser_for(self, arguments: Arguments) -> Recognizer | None:
        if arguments.lent is not None:
            if arguments.lent not in lent_parsers:
                raise UsageError(
                    "no parser was lent under this key; only wrap() on an offline LLM lends them"
                )
            return lent_parsers[arguments.lent]
        key = (arguments.schema_, arguments.options, arguments.regex, arguments.parser)
        if all(text is None for text in key):
            return None
        return self.get(key, lambda limits: descriptions.build(_description(arguments), limits))

    def get(self, key: _Key, build: Callable[[Limits], Recognizer]) -> Recognizer:
        """The texts in the key count towards the capacity."""
        with self._lock:
            if key in self._parsers:
                self._parsers.move_to_end(key)
                return self._parsers[key]
        try:
            parser = build(self._limits)
        except RecursionError:
            raise nesting_error("the parser") from None
        with self._lock:
            if key not in self._parsers:
                self._room -= _size(key)
                self._parsers[key] = parser
            while self._room < 0:
                self._room += _size(self._parsers.popitem(last=False)[0])
        return parser


@cache
def shared_cache() -> ParserCache:
    """The process's own, under the limits that the operator has set."""
    return ParserCache(limits_from_environment())


def _description(arguments: Arguments) -> object:
    if arguments.parser is not None:
        return parsed(arguments.parser, f"{PREFIX}parser")
    if arguments.schema_ is None:
        return {"type": "RegexParser", "pattern": arguments.regex}
    options = parsed(arguments.options or "{}", f"{PREFIX}options")
    if not isinstance(options, dict) or not options.keys() <= set(descriptions.SCHEMA_OPTIONS):
        raise UsageError(
            f"{PREFIX}options is an object that may set {', '.join(descriptions.SCHEMA_OPTIONS)}"
        )
    return {"type": "JsonSchemaParser", "schema": parsed(arguments.schema_, f"{PREFIX}schema"), **options}


def _size(key: _Key) -> int:
    return _BYTES_PER_PARSER + _BYTES_PER_CHARACTER * sum(len(part) for part in key if isinstance(part, str))
