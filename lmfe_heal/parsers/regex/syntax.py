"""Reads a pattern's text into nodes, and refuses what is malformed or not regular."""

import re

from lmfe_heal.caching import SHARED, shared_cache
from lmfe_heal.parsers.limits import Limits, past_limit
from lmfe_heal.parsers.regex import limits, nodes
from lmfe_heal.parsers.regex.atomic import first_match
from lmfe_heal.parsers.regex.atoms import AtomReader
from lmfe_heal.parsers.regex.lengths import ENDLESS
from lmfe_heal.parsers.regex.nodes import Anchor, Atom, Choice, Look, Member, Node, Repeat, Series

_FLAGS = {
    "a": nodes.ASCII,
    "i": nodes.IGNORECASE,
    "m": nodes.MULTILINE,
    "s": nodes.DOTALL,
    "u": nodes.UNICODE,
    "x": nodes.VERBOSE,
}
_SIMPLE_COUNTS = {"*": (0, ENDLESS), "+": (1, ENDLESS), "?": (0, 1)}
_MAX_COUNT = 2**32 - 2  # As in `re`.
_MAX_NESTED_COUNT = 2**512  # Keeps every finite length far below ENDLESS.

_COUNTS = re.compile(r"(?:([0-9]+)|([0-9]*),([0-9]*))\}")
_GLOBAL_FLAGS = re.compile(r"\?([aimsux]+)\)")
_SCOPED_FLAGS = re.compile(r"\?([aimsux]*)(?:-([imsx]+))?:")
_LOOK = re.compile(r"\?(<?)([=!])")
_NAME = re.compile(r"\?(P?)<([^>]*)>")
_COMMENT = re.compile(r"\?#(?:[^\\)]|\\.)*\)", re.DOTALL)
_LINE_COMMENT = re.compile(r"(?:[^\\\n]|\\.)*", re.DOTALL)
_ESCAPED_ANCHORS: dict[str, nodes.AnchorKind] = {"A": "A", "Z": "Z", "z": "Z", "b": "b", "B": "B"}


@shared_cache(1024)
def _single(member: Member, flags: int) -> Atom:
    return Atom((member,), False, flags)


class Reader(AtomReader):
    def __init__(
        self,
        source: str,
        flags: int = 0,
        *,
        lenient: bool = False,
        as_ecma: bool = False,
        depth_limit: int = Limits.max_pattern_depth,
    ) -> None:
        super().__init__(source, lenient=lenient, as_ecma=as_ecma)
        self.flags = flags
        self.depth = 0
        self.depth_limit = depth_limit
        self.names: set[str] = set()
        self.nested_count = 1
        """The largest product of nested counts in what was read last."""

    @limits.metered
    def read(self) -> Node:
        SHARED.charge(100 * len(self.source))
        node = self._read_choice()
        if self.at < len(self.source):
            self.fail("this ) closes no group", self.at)
        return node

    def _read_choice(self) -> Node:
        options = [self._read_series(first=self.depth == 0)]
        while self.take("|"):
            options.append(self._read_series(first=False))
        return options[0] if len(options) == 1 else Choice(tuple(options))

    def _read_series(self, *, first: bool) -> Node:
        source, end = self.source, len(self.source)
        items: list[Node] = []
        repeatable, largest = False, self.nested_count
        while self.at < end and (char := source[self.at]) not in "|)":
            start = self.at
            self.at += 1
            if char in "*+?{" and (counts := _SIMPLE_COUNTS.get(char) or self._read_counts()):
                if not repeatable:
                    self.fail("there is nothing here to repeat", start)
                items[-1], repeatable = self._read_repeat(items[-1], *counts, start), False
            elif self.flags & nodes.VERBOSE and char in " \t\n\r\v\f#":
                if char == "#":
                    self.take_match(_LINE_COMMENT)
            elif char == "(" and self.take_match(_COMMENT):
                pass
            elif char == "(" and (match := self.take_match(_GLOBAL_FLAGS)):
                # Schemas written for other engines have `^(?i)`, which holds to the end of its group.
                if (items or not first) and not self.lenient:
                    self.fail("flags for the whole pattern must be at its start", start)
                self.flags = self._with_flags(match[1], "", start)
            else:
                self.nested_count = 1
                items.append(self._read_group(start) if char == "(" else self._read_item(char))
                repeatable = char == "(" or not isinstance(items[-1], Anchor)
            if self.nested_count > largest:
                largest = self.nested_count
        self.nested_count = largest
        return items[0] if len(items) == 1 else Series(tuple(items))

    def _read_item(self, char: str) -> Node:
        if char not in "[]\\.^$":
            return _single(ord(char), self.flags)
        if char == "[":
            return self.read_class(self.flags)
        if char == "\\":
            kind = _ESCAPED_ANCHORS.get(self.source[self.at : self.at + 1])
            if kind is None:
                return _single(self.read_escape(in_class=False), self.flags)
            self.at += 1
            return Anchor(kind, self.flags)
        if char in "^$":
            return Anchor("^" if char == "^" else "$", self.flags)
        if char == "]" and self.as_ecma:
            self.fail("this ] closes no class", self.at - 1)
        return _single("." if char == "." else ord(char), self.flags)

    def _read_counts(self) -> tuple[int, int] | None:
        start, match = self.at - 1, self.take_match(_COUNTS)
        if match is None:
            return None
        least, most = match[1] or match[2], match[1] or match[3]
        if any(len(count) > 20 or int(count) > _MAX_COUNT for count in (least, most) if count):
            self.fail(f"a repeat count is above {_MAX_COUNT}", start)
        return int(least or 0), int(most) if most else ENDLESS

    def _read_repeat(self, body: Node, least: int, most: int, start: int) -> Node:
        if least > most:
            self.fail("the repeat's minimum is above its maximum", start)
        self.nested_count *= max(1, least if most == ENDLESS else most)
        if self.nested_count > _MAX_NESTED_COUNT:
            self.fail("the counts of these nested repeats multiply to more than 2**512", start)
        repeat = Repeat(body, least, most, not self.take("?"))
        return self._atomic(repeat, start) if repeat.greedy and self.take("+") else repeat

    def _read_group(self, start: int) -> Node:
        outer_flags, look, atomic = self.flags, None, False
        if self.source.startswith("?", self.at):
            if match := self.take_match(_SCOPED_FLAGS):
                self.flags = self._with_flags(match[1], match[2] or "", start)
            elif not ((look := self.take_match(_LOOK)) or (atomic := self.take("?>"))):
                self._read_name(start)
        self.depth += 1
        if self.depth > self.depth_limit:
            what = f"a pattern's groups nest too deeply at position {start}"
            raise past_limit(what, "max_pattern_depth", self.depth_limit)
        body = self._read_choice()
        if not self.take(")"):
            self.fail("this ( is never closed", start)
        self.flags, self.depth = outer_flags, self.depth - 1
        if look:
            return Look(body, behind=bool(look[1]), negated=look[2] == "!")
        return self._atomic(body, start) if atomic else body

    def _read_name(self, start: int) -> None:
        if self.take("?P="):
            self.fail("a backreference is not regular, so it can't be enforced", start)
        if self.take("?("):
            self.fail("a conditional refers back to a group, so it can't be enforced", start)
        match = self.take_match(_NAME)
        if match is None or not (match[1] or self.lenient):
            self.fail(f"unknown kind of group {self.source[start : start + 3]!r}", start)
        name = match[2] if match[1] else match[2].replace("$", "_")
        if not name.isidentifier() or (match[1] and name in self.names):
            self.fail(f"bad or repeated group name {match[2]!r}", start)
        self.names.add(name)

    def _with_flags(self, added: str, removed: str, start: int) -> int:
        if set(added) & set(removed) or {"a", "u"} <= set(added):
            self.fail("these flags contradict each other", start)
        flags = self.flags & ~nodes.ASCII if "u" in added else self.flags
        for letter in added:
            flags |= _FLAGS[letter]
        for letter in removed:
            flags &= ~_FLAGS[letter]
        return flags

    def _atomic(self, node: Node, start: int) -> Node:
        rewritten = first_match(node)
        if rewritten is None:
            self.fail(
                "an atomic group or possessive repeat is enforced only if all but its last part have "
                "a fixed length; use a plain group and a lookahead",
                start,
            )
        return rewritten
