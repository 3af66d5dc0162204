"""Extraction under a schema from prompts that stop inside a string. The word lists are model-written."""

from __future__ import annotations

import json
import random
from collections.abc import Iterator
from typing import Any

from lmfe_heal import CharacterLevelParser, JsonSchemaParser, Vocabulary
from perf.healing.decoding import MODES, decode
from perf.healing.forest import Job, run_together

_GIVEN_NAMES = (
    "Margaret Jonathan Priya Alejandro Ingrid Mohammed Catherine Hiroshi Olivia Sebastian Amara Dmitri"
)
_SURNAMES = (
    "Thompson Okafor Lindqvist Fernandez Nakamura Kowalski Richardson Chatterjee Dubois Whitaker Rossi"
)
_JOBS = "architect pharmacist journalist carpenter electrician translator veterinarian librarian geologist"
_CITIES = "Barcelona Nairobi Stockholm Vancouver Melbourne Singapore Edinburgh Casablanca Philadelphia Krakow"
_SENTENCES = (
    "{name}, who lives in {city}, is our new {job}.",
    "The {job} {name} has moved to {city}.",
    "In {city} we met {name}, the local {job}.",
)
_EXAMPLE = (
    "Text: Tom Baker is a dentist from Leeds.\n"
    'JSON: {"name": "Tom Baker", "job": "dentist", "city": "Leeds"}\n\n'
)
_FIELDS = ("name", "job", "city")
_SCHEMA = {
    "type": "object",
    "properties": {field: {"type": "string"} for field in _FIELDS},
    "required": [*_FIELDS],
}
_BATCH = 16


def records(model: Any, tokenizer: Any, count: int, first: int) -> Iterator[dict]:
    vocabulary, parser = Vocabulary.from_tokenizer(tokenizer), JsonSchemaParser(_SCHEMA)
    for start in range(first, count, _BATCH):
        cases = [_case(seed) for seed in range(start, min(start + _BATCH, count))]
        jobs = [
            _extract(tokenizer.encode(prompt), wanted, vocabulary, parser, mode)
            for prompt, wanted in cases
            for mode in MODES
        ]
        outcomes = iter(run_together(model, jobs))
        for _ in cases:
            yield {"modes": {mode: next(outcomes) for mode in MODES}}


def _case(seed: int) -> tuple[str, dict[str, str]]:
    """A prompt that stops inside one value, and the fields that are left to write, that one first."""
    rng = random.Random(seed)
    given, surname, job, city = (
        rng.choice(words.split()) for words in (_GIVEN_NAMES, _SURNAMES, _JOBS, _CITIES)
    )
    record = {"name": f"{given} {surname}", "job": job, "city": city}
    left = _FIELDS[rng.randrange(len(_FIELDS)) :]
    document, value = json.dumps(record), record[left[0]]
    prefill = document[: document.index(value) + rng.randrange(1, len(value))]
    prompt = f"{_EXAMPLE}Text: {rng.choice(_SENTENCES).format(**record)}\nJSON: {prefill}"
    return prompt, {field: record[field] for field in left}


def _extract(
    ids: list[int], wanted: dict, vocabulary: Vocabulary, parser: CharacterLevelParser, mode: str
) -> Job[dict]:
    decoded = yield from decode(ids, vocabulary, parser, mode, lambda text: text.rstrip().endswith(b"}"))
    text = decoded.prefill + decoded.completion.decode(errors="replace")
    record = json.loads(text) if parser.matches(text) else {}
    return {"right": [record.get(field) == value for field, value in wanted.items()]}
