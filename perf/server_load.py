"""A server's load: many sequences at once, over many schemas, each writing text that was never seen."""

from __future__ import annotations

import gc
import random
from functools import partial
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

from lmfe_heal.cli.timing.engines import ENGINES, OURS, TokenTable
from lmfe_heal.cli.timing.worker import in_new_process
from perf import corpus, llama3, results
from perf.maskbench import cases_of
from perf.replay import PASS, Case, Replayer, replay_all
from perf.tables import duration, figure, markdown, summarise

PEER = "llguidance"
SCHEMAS, SEQUENCES, ROUNDS = 200, 256, 600
_SHARE_OF_WORDS = 0.6
_STATISTICS = ("p50", "mean", "p99", "max")


class Server:
    """A round counts the time in the engine: to mask, to advance, and to replace a sequence."""

    def __init__(self, name: str, table: TokenTable, cases: list[Case], seed: int) -> None:
        self._engine, self._cases, self._chance = ENGINES[name](table), cases, random.Random(seed)
        self._engine.set_up()
        self._words = [token for token, piece in enumerate(table.pieces) if piece and _is_word(piece)]
        self._bitmask = np.zeros((SEQUENCES, len(self._engine.row)), np.int32)
        self._collecting = self._collection_began = 0
        gc.collect()
        gc.freeze()
        self._compiled = [self._engine.compile(case.schema) for case in cases]
        self._sequences = [self._start(row)[0] for row in self._bitmask]

    def serve(self, rounds: int) -> dict[str, Any]:
        gc.callbacks.append(self._note_collection)
        times = [sum(map(self._step, range(SEQUENCES))) for _ in range(rounds)]
        gc.callbacks.remove(self._note_collection)
        return {"rounds": times, "collecting": self._collecting}

    def _note_collection(self, phase: str, _: object) -> None:
        if phase == "start":
            self._collection_began = perf_counter_ns()
        else:
            self._collecting += perf_counter_ns() - self._collection_began

    def _start(self, row: Any) -> tuple[Any, int]:
        index = self._chance.randrange(len(self._cases))
        tokens = self._chance.choice([tokens for valid, tokens in self._cases[index].instances if valid])
        self._engine.write_to(row)
        began = perf_counter_ns()
        cursor = self._engine.start(self._engine.copy(self._compiled[index]))
        spent = perf_counter_ns() - began
        return (cursor, row.data, iter(tokens)), spent

    def _step(self, place: int) -> int:
        cursor, mask, instance = self._sequences[place]
        began = perf_counter_ns()
        cursor.fill()
        spent = perf_counter_ns() - began
        token: int | None = self._chance.choice(self._words)
        if self._chance.random() >= _SHARE_OF_WORDS or not _allows(mask, token):
            token = next(instance, None)
        if _allows(mask, token):
            began = perf_counter_ns()
            cursor.advance(token)
            return spent + perf_counter_ns() - began
        self._sequences[place], starting = self._start(self._bitmask[place])
        began = perf_counter_ns()
        del cursor  # Freeing a sequence is the engine's work too.
        return spent + starting + perf_counter_ns() - began


def _is_word(piece: bytes) -> bool:
    word = piece.removeprefix(b" ")
    return word.isalpha() and word.islower()


def _allows(mask: memoryview, token: int | None) -> bool:
    return token is not None and bool(mask[token >> 5] >> (token & 31) & 1)


def _serve(name: str, table: TokenTable, cases: list[Case], seed: int) -> dict[str, Any]:
    return {"engine": name, "seed": seed, **Server(name, table, cases, seed).serve(ROUNDS)}


def chosen_cases(source: Path, vocabularies: Path, seed: int) -> tuple[TokenTable, list[Case]]:
    """A random sample of the schemas that have a valid instance, and that the peer passes."""
    table, encoding = llama3.load(vocabularies)
    drawn = cases_of(source, corpus.Sample(share=0.08, seed=seed), encoding)
    cases = [case for case in drawn if any(valid for valid, _ in case.instances)]
    random.Random(seed).shuffle(cases)
    replays = replay_all(partial(Replayer, ENGINES[PEER], table), cases, timeout=20)
    passed = [case for case, replay in zip(cases, replays, strict=True) if replay.outcome == PASS]
    return table, passed[:SCHEMAS]


def run(source: Path, vocabularies: Path, folder: Path, *, seeds: int) -> None:
    records = []
    for seed in range(seeds):
        table, cases = chosen_cases(source, vocabularies, seed)
        records += [in_new_process(_serve, name, table, cases, seed, timeout=600) for name in (OURS, PEER)]
    results.save(folder / "server-load.jsonl", {"corpus": source.name}, records)


def ratios(run: results.Run) -> list[dict[str, float]]:
    """For each seed: our rounds over the peer's, and the collector's share of our time."""
    found = []
    for ours, theirs in zip(run.records[::2], run.records[1::2], strict=True):
        mine, other = summarise(ours["rounds"]), summarise(theirs["rounds"])
        share = ours["collecting"] / sum(ours["rounds"])
        found.append({name: mine[name] / other[name] for name in _STATISTICS} | {"collector": share})
    return found


def report(run: results.Run) -> str:
    rows = []
    for ours, ratio in zip(run.records[::2], ratios(run), strict=True):
        times = summarise(ours["rounds"])
        cells = [f"{duration(times[name])} ({figure(ratio[name])})" for name in _STATISTICS]
        rows.append([ours["seed"], *cells, f"{ratio['collector']:.1%}"])
    return markdown(["A round, seed", *_STATISTICS, "the collector's share"], rows)
