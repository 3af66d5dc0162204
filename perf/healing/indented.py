"""Healing at random cuts of indented code, from a cold start, against the tokenizer's own speed."""

from __future__ import annotations

import random
import re
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

from lmfe_heal import Vocabulary, heal
from lmfe_heal.vocabulary.encoder import DeferredEncoder
from perf.healing.texts import standard_library
from perf.tables import duration, markdown

PROMPT_CHARACTERS = 2000
ENCODED_CHARACTERS = 8000
HEADER = (
    "vocabulary",
    "indentation",
    "mean",
    "p99",
    "first call",
    "building the encoder alone",
    "slowest later call",
    "mean / encoding (target 2)",
    "slowest / loading (target 0.5)",
)


def table(sources: dict[str, str], count: int) -> str:
    rows = []
    for name, source in sources.items():
        for stretch in (1, 10):
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                rows.append([name, f"{stretch} times", *fresh.submit(_row, source, count, stretch).result()])
    return markdown(HEADER, rows)


def prompts(count: int, stretch: int, size: int = PROMPT_CHARACTERS) -> list[str]:
    """The text before seeded cuts, with each line's indentation `stretch` times as long."""
    rng = random.Random(0)
    modules = [re.sub(r"(?m)^[ \t]+", lambda run: run[0] * stretch, text) for text in standard_library()]
    cuts = ((text, rng.randrange(size, len(text))) for text in rng.choices(modules, k=count))
    return [text[at - size : at] for text, at in cuts]


def _row(source: str, count: int, stretch: int) -> list[str]:
    """The first call is the first use of the vocabulary after it is loaded, so it builds the encoder."""
    cuts, texts = prompts(count, stretch), prompts(count // 20 + 1, 1, ENCODED_CHARACTERS)
    started = time.perf_counter_ns()
    vocabulary = Vocabulary.load(source, cache=False)
    loading = time.perf_counter_ns() - started
    row, times = np.empty((len(vocabulary) + 31) // 32, np.int32), []
    encodings = []
    for index, prompt in enumerate(cuts):
        started = time.perf_counter_ns()
        heal(prompt, vocabulary).matcher().fill_bitmask(row)
        times.append(time.perf_counter_ns() - started)
        if index % 20 == 0:  # In turns, so that a busy spell slows both alike.
            encodings.append(_encoding_time(vocabulary, texts[index // 20]))
    figures = np.mean(times), np.percentile(times, 99), times[0], _building_time(source), max(times[1:])
    ratios = np.mean(times) / np.median(encodings), max(times) / loading
    return [*map(duration, figures), *(f"{ratio:.2f}" for ratio in ratios)]


def _building_time(source: str) -> int:
    """What the first call owes to the tokenizer's library, measured afterwards on a second vocabulary."""
    vocabulary = Vocabulary.load(source, cache=False)
    started = time.perf_counter_ns()
    vocabulary._encoder.encode("a")
    return time.perf_counter_ns() - started


def _encoding_time(vocabulary: Vocabulary, text: str) -> int:
    """The time of the tokenizer's own library, on code as it is written."""
    encoder = vocabulary._encoder
    while isinstance(encoder, DeferredEncoder):
        encoder = encoder._real
    backend = encoder._backend
    encode = getattr(backend, "encode_ordinary", backend.encode)
    started = time.perf_counter_ns()
    encode(text)
    return time.perf_counter_ns() - started
