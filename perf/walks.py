"""Seeded random walks over the masks, a byte at a time, to find dead ends and invalid documents.

Even walks are free. They use the default options, since chance would never spell a required key where any key
is allowed. Odd walks allow undeclared keys, and follow one of the schema's instances, valid or not, straying
from it now and then.
"""

from __future__ import annotations

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import accumulate
from typing import Any

import numpy as np

import lmfe_heal
from lmfe_heal.cli.timing.worker import JobError, Worker
from lmfe_heal.errors import DeadEndError, Error
from perf.replay import CRASH, PASS, REFUSED, TIME_OUT
from perf.results import Run
from perf.tables import markdown

DEAD_END = "dead end"
INVALID = "invalid document"
NOT_JUDGED = "not judged"
OUTCOMES = (PASS, REFUSED, DEAD_END, INVALID, NOT_JUDGED, CRASH, TIME_OUT)

END = 256
CLOSERS = (*b'"]}', END)
LONGEST_WALK = 3000
"""Bytes past the guide's length, after which a walk counts as unfinished."""


def walk_all(
    entries: Iterable[dict[str, Any]], *, walks: int, seed: int, max_tokens: int | None, timeout: float
) -> Iterator[dict[str, Any]]:
    # The oracle has its own process, so that a pattern that hangs `re` does not count against us.
    with Worker(partial(Walker, walks, seed, max_tokens)) as walker, Worker(Judge) as judge:
        for entry in entries:
            walker.start()
            judge.start()
            try:
                outcome, detail, documents = walker.run(entry, timeout=timeout)
            except JobError as error:
                outcome, detail, documents = TIME_OUT if error.timed_out else CRASH, str(error), []
            if outcome == PASS:
                try:
                    outcome, detail = judge.run(entry["schema"], documents, timeout=timeout)
                except JobError as error:
                    outcome, detail = NOT_JUDGED, str(error)
            yield {"name": entry["name"], "outcome": outcome, "detail": detail, "finished": len(documents)}


class Judge:
    def __init__(self) -> None:
        from tests.support.oracle import Oracle  # Slow to import, and no other process needs it.

        self.oracle = Oracle

    def __call__(self, schema: Any, documents: list[bytes]) -> tuple[str, str]:
        oracle = self.oracle(schema)
        for document in sorted(documents, key=len):
            if fault := oracle.fault(document):
                return INVALID, f"{fault} in {document!r}"
        return PASS, ""


class Walker:
    def __init__(self, walks: int, seed: int, max_tokens: int | None) -> None:
        self.walks, self.seed = walks, seed
        self.budget = {} if max_tokens is None else {"max_tokens": max_tokens}
        self.vocabulary = lmfe_heal.Vocabulary([*(bytes([b]) for b in range(END)), None], eos_token_ids=[END])

    def __call__(self, entry: dict[str, Any]) -> tuple[str, str, list[bytes]]:
        try:
            parsers = [
                lmfe_heal.JsonSchemaParser(entry["schema"], undeclared_keys=on) for on in (False, True)
            ]
            starts = [lmfe_heal.Matcher(parser, self.vocabulary, **self.budget) for parser in parsers]
        except Error as error:
            return REFUSED, str(error), []
        guides = [json.dumps(test["data"]).encode() for test in entry["tests"]] or [b""]
        documents = []
        for index in range(self.walks):
            chance = random.Random(f"{self.seed} {entry['name']} {index}")
            guide = chance.choice(guides) if index % 2 else b""
            text = bytearray()
            try:
                if walk(starts[index % 2].copy(), chance, guide, text):
                    documents.append(bytes(text))
            except DeadEndError as error:
                return DEAD_END, f"walk {index}, after {bytes(text[-200:])!r}: {error}", documents
        return PASS, "", documents


def walk(matcher: Any, chance: random.Random, guide: bytes, text: bytearray) -> bool:
    """Writes into `text`, and says whether it finished."""
    row = np.zeros(END // 32 + 1, "<i4")
    ahead = iter(guide)
    urge = chance.choice([2, 10, 50])
    while len(text) < len(guide) + LONGEST_WALK:
        matcher.fill_bitmask(row)
        allowed = int.from_bytes(row.tobytes(), "little")
        if not allowed:
            raise DeadEndError(expected="anything")
        token = None
        if guide and chance.random() > 2 / max(len(guide), 20):
            token = next((byte for byte in ahead if allowed >> byte & 1), None)
        if token is None:
            tokens, weights = _odds(allowed, urge if len(text) < len(guide) + 300 else 200)
            (token,) = chance.choices(tokens, cum_weights=weights)
        if token == END:
            return True
        matcher.advance(token)
        text.append(token)
    return False


@lru_cache(4096)
def _odds(allowed: int, urge_to_close: int) -> tuple[list[int], list[float]]:
    def weight(token: int) -> float:
        if token in CLOSERS:
            return urge_to_close
        if token in b",:\\":
            return 5
        return 0.1 if token >= 128 or token in b" \t\r\n" else 1

    tokens = [token for token in range(END + 1) if allowed >> token & 1]
    return tokens, list(accumulate(map(weight, tokens)))


def report(run: Run) -> str:
    counts = Counter(record["outcome"] for record in run.records)
    begun = (len(run.records) - counts[REFUSED]) * run.settings["walks"]
    finished = sum(record["finished"] for record in run.records)
    row = [len(run.records), f"{finished} of {begun}", *(counts[outcome] for outcome in OUTCOMES)]
    return markdown(["schemas", "walks finished", *OUTCOMES], [row])
