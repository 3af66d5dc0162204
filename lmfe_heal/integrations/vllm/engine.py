"""What `wrap` does offline and on a server alike: rows go out as requests, and check their replies."""

import json
import random
from abc import abstractmethod
from collections.abc import Generator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lmfe_heal.errors import GenerationError, TokenError, UsageError
from lmfe_heal.generation.engine import Engine, Options, as_list
from lmfe_heal.generation.options import check_options, token_biases
from lmfe_heal.generation.row import Probe, Row, all_banned_error
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.serving import descriptions
from lmfe_heal.serving.arguments import FAULT, PREFIX, spellings_of
from lmfe_heal.serving.constraints import digest_of
from lmfe_heal.vocabulary import table_of

_NARROWING = ("top_k", "top_p", "min_p")
_SETTINGS = (
    *("temperature", *_NARROWING, "seed", "presence_penalty", "frequency_penalty", "repetition_penalty"),
    *("logit_bias", "allowed_token_ids", "bad_words", "min_tokens", "stop_token_ids", "priority"),
)
_EVERY_LOGPROB = -1
_LOGPROBS_UNDER_A_BUDGET = 5
"""Enough to see, nearly always, whether the budget took away what the model wanted."""


class Reply(NamedTuple):
    """A part of one."""

    token_ids: Sequence[int]
    logprobs: Sequence[Mapping[int, float]] | None
    finish_reason: str | None
    stop_reason: int | str | None


class Order:
    """A row, with all that its request needs."""

    def __init__(self, row: Row, settings: Options, arguments: dict[str, Any]) -> None:
        self.row = row
        self._settings = settings
        self._arguments = arguments
        self._prompt_length = len(row.ids)

    def settings(self) -> Options:
        """The sampling parameters for what is still to be written."""
        row, written = self.row, len(self.row.ids) - self._prompt_length
        settings = self._settings | {"max_tokens": row.steps_left}
        if "min_tokens" in settings:
            settings["min_tokens"] = min(max(settings["min_tokens"] - written, 0), row.steps_left)
        if isinstance(row, Probe):
            return {"max_tokens": 1, "logprobs": _EVERY_LOGPROB}
        if row.tracer or row.closes:
            settings["logprobs"] = _EVERY_LOGPROB if row.tracer else _LOGPROBS_UNDER_A_BUDGET
        return settings

    def arguments(self) -> dict[str, Any]:
        written = self.row.ids[self._prompt_length :]
        return self._arguments | ({f"{PREFIX}written": written} if written else {})

    def take(self, reply: Reply) -> None:
        """Raises `TokenError` if the reply breaks the constraint."""
        row, is_fault = self.row, reply.stop_reason == FAULT
        for index, token_id in enumerate(reply.token_ids[: -1 if is_fault else None]):
            if row.is_finished:
                return
            if reply.logprobs:
                logits = np.full(len(row.vocabulary), -np.inf, np.float32)
                known = {
                    token: value for token, value in reply.logprobs[index].items() if token < len(logits)
                }
                logits[list(known)] = list(known.values())
                row.keep(logits) if isinstance(row, Probe) else row.observe(logits)
            is_last = reply.finish_reason == "stop" and index == len(reply.token_ids) - 1
            if is_last and not table_of(row.vocabulary).piece(token_id) and row.matcher.can_end():
                token_id = row.vocabulary.eos_token_ids[0]  # A server may have more end tokens than we know.
            row.accept(token_id)
        if isinstance(row.error, TokenError):
            raise row.error
        if row.is_finished or reply.finish_reason is None:
            return
        if is_fault:
            row.fail(GenerationError(f"{all_banned_error()}; vLLM's log has more", setting="banned tokens"))
        else:
            # Even a text that could end here was not ended by the model.
            row.fail(GenerationError(f"vLLM ended the output early, with the reason {reply.finish_reason!r}"))


class VllmEngine(Engine):
    """The plug-in masks, in vLLM's workers. A row only checks the tokens that come back."""

    why_no_confidence = "vLLM sends back only its likeliest tokens, which don't show what the mask took away"
    _own_settings: tuple[str, ...] = ()

    @abstractmethod
    def _send(self, orders: Sequence[Order]) -> Generator[None, None, None]:
        """Runs the orders until their rows are finished."""

    def run(self, rows: Sequence[Row], options: Options) -> Generator[None, None, None]:
        settings = self._checked(options)
        stops = as_list(settings.pop("stop_token_ids", None))
        orders = []
        named: dict[int, dict[str, str]] = {}
        for index, row in enumerate(rows):
            row.stop_at(stops)
            parser = row.seam.parser
            try:
                if id(parser) not in named:
                    named[id(parser)] = {} if parser is None else self._name(parser)
            except UsageError as error:
                row.fail(error)
                continue
            # With one seed, equal prompts would give equal outputs.
            seed = {"seed": settings["seed"] + index} if "seed" in settings else {}
            orders.append(Order(row, settings | seed, named[id(parser)] | self._healing(row)))
        yield from self._send(orders)

    def score(self, probes: Sequence[Probe], options: Options) -> None:
        # The first goes alone, so that the others find its prompt in the prefix cache.
        for group in (probes[:1], probes[1:]):
            for _ in self._send([Order(probe, {}, {}) for probe in group]):
                pass

    def randomness(self, options: Options) -> random.Random | None:
        settings = self._checked(options)
        return random.Random(settings.get("seed")) if settings["temperature"] else None

    def _name(self, parser: Recognizer) -> dict[str, str]:
        """The argument that stands for a parser."""
        description = descriptions.describe(parser)
        try:
            return {f"{PREFIX}parser": json.dumps(description, separators=(",", ":"))}
        except (TypeError, ValueError, RecursionError) as error:
            raise descriptions.NotDataError(f"a schema that is not JSON ({error})") from None

    def _checked(self, options: Options) -> Options:
        """Decoding is greedy unless a sampler setting is given."""
        settings = {name: value for name, value in options.items() if value is not None}
        check_options(settings, (*_SETTINGS, *self._own_settings), "vLLM")
        if "logit_bias" in settings:
            settings["logit_bias"] = token_biases(settings["logit_bias"], len(self.vocabulary))
        for name in ("seed", "min_tokens"):
            if not isinstance(settings.get(name, 0), int):
                raise UsageError(f"{name} must be an integer, not {settings[name]!r}")
        return {"temperature": float(any(name in settings for name in _NARROWING))} | settings

    @cached_property
    def _digest(self) -> str:
        return digest_of(self.vocabulary)

    def _healing(self, row: Row) -> dict[str, Any]:
        healed, seam = row.healed, row.seam
        spellings = seam.branch and list(spellings_of(seam.branch))
        arguments = {
            "vocabulary": self._digest,
            "pending": healed.pending.hex(),
            "spellings": json.dumps(spellings, separators=(",", ":")) if healed.pending and spellings else "",
            "prefill": healed.prefill,
            "split_character": seam.split_character.hex(),
            "budget": row.steps_left - 1 if row.closes else "",
        }
        return {PREFIX + name: value for name, value in arguments.items() if value != ""}


def refusal(reason: str) -> GenerationError:
    """For a request that vLLM did not admit."""
    hint = '; trace, choose and heal="exact" need max_logprobs=-1 in vLLM' if "logprobs" in reason else ""
    return GenerationError(f"vLLM refused the request: {reason}{hint}")
