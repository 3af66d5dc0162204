"""Feeds tokenised instances through an engine, timing each step and judging each answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from time import perf_counter_ns
from typing import Any, NamedTuple

from lmfe_heal.cli.timing.engines import Cursor, Engine, TokenTable
from lmfe_heal.cli.timing.worker import JobError, Worker

PASS = "pass"
REFUSED = "refused"
VALID_REJECTED = "valid rejected"
INVALID_ACCEPTED = "invalid accepted"
CRASH = "crash"
TIME_OUT = "time-out"
OUTCOMES = (PASS, REFUSED, VALID_REJECTED, INVALID_ACCEPTED, CRASH, TIME_OUT)


class Instance(NamedTuple):
    valid: bool
    tokens: list[int]


class Case(NamedTuple):
    name: str
    schema: Any
    instances: list[Instance]


@dataclass
class Replay:
    """What became of one schema. Times are in nanoseconds."""

    name: str
    outcome: str = PASS
    detail: str = ""
    first_mask: int = 0
    steps: list[list[int]] = field(default_factory=list)
    """For each instance."""
    valid: list[bool] = field(default_factory=list)
    repeated_steps: list[int] = field(default_factory=list)
    """Of a second pass over the instances, with the same compiled schema."""


def replay_all(set_up: Callable[[], Replayer], cases: Iterable[Case], *, timeout: float) -> Iterator[Replay]:
    """The engine's process holds one case at a time, so the collector has none of our data to scan."""
    with Worker(set_up) as worker:
        for case in cases:
            worker.start()  # An engine that can't start is no fault of the schema.
            try:
                yield worker.run(case, timeout=timeout)
            except JobError as error:
                yield Replay(case.name, TIME_OUT if error.timed_out else CRASH, str(error))


class Replayer:
    def __init__(
        self, engine: type[Engine], table: TokenTable, *, repeat: bool = False, warm_up: Case | None = None
    ) -> None:
        self.engine = engine(table)
        self.engine.set_up()
        self.repeat = repeat
        if warm_up:
            self(warm_up)

    def __call__(self, case: Case) -> Replay:
        engine = self.engine
        began = perf_counter_ns()
        try:
            compiled = engine.compile(case.schema)
            cursor = engine.start(compiled)
        except engine.refusal as error:
            return Replay(case.name, REFUSED, str(error)[:400])
        building = perf_counter_ns() - began

        result = Replay(case.name, valid=[instance.valid for instance in case.instances])
        for index, (valid, tokens) in enumerate(case.instances):
            steps, allowed, first_fill = self._feed(engine.start(compiled) if index else cursor, tokens)
            result.steps.append(steps)
            if index == 0:
                result.first_mask = building + first_fill
            if allowed and not valid:
                result.outcome, result.detail = INVALID_ACCEPTED, f"instance {index}: {self._text(tokens)!r}"
            elif valid and not allowed and result.outcome == PASS:
                result.outcome = VALID_REJECTED
                result.detail = f"instance {index}: {self._where(tokens, len(steps) - 1)}"
        if not case.instances:
            result.first_mask = building + self._feed(cursor, [])[2]
        if self.repeat and result.outcome == PASS:
            for _, tokens in case.instances:
                result.repeated_steps += self._feed(engine.start(compiled), tokens)[0]
        return result

    def _feed(self, cursor: Cursor, tokens: list[int]) -> tuple[list[int], bool, int]:
        """Gives each step's time, whether all tokens and the end were allowed, and the first mask's time."""
        fill, advance, end = cursor.fill, cursor.advance, self.engine.table.eos_token_id
        steps: list[int] = []
        for token in [*tokens, end]:
            began = perf_counter_ns()
            fill()
            spent = perf_counter_ns() - began
            if not steps:
                first_fill = spent
            allowed = self.engine.allows(cursor, token)
            if not allowed or token == end:
                steps.append(spent)
                break
            began = perf_counter_ns()
            advance(token)
            steps.append(perf_counter_ns() - began + spent)
        return steps, allowed, first_fill

    def _where(self, tokens: list[int], position: int) -> str:
        rejected = repr(self.engine.table.pieces[tokens[position]]) if position < len(tokens) else "the end"
        return f"{rejected} after {self._text(tokens[:position])!r}"

    def _text(self, tokens: list[int]) -> str:
        """The end of what the tokens spell."""
        return b"".join(self.engine.table.pieces[token] for token in tokens)[-120:].decode(errors="replace")
