"""The entry point. Every vLLM calls it, in each process, so it must not harm one that we don't support."""

import argparse
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

from lmfe_heal.integrations.versions import EngineVersionError, require_version
from lmfe_heal.integrations.vllm.patching import follow
from lmfe_heal.serving.arguments import ours

SUPPORTED = ">=0.35,<0.37"


@cache
def register() -> None:
    try:
        require_version("vllm", SUPPORTED)
    except EngineVersionError as error:
        with suppress(Exception):  # Nothing is known of this version.
            _refuse_our_arguments(f"lmfe-heal: {error}")
        return
    from vllm.engine.arg_utils import EngineArgs
    from vllm.v1.worker.gpu.sample.logits_processor import loader

    # As if the processor had an entry point of its own, whose mere presence some versions take badly.
    follow(loader, "_load_v2_logitsprocs_plugins", _add_processor)
    follow(EngineArgs, "from_cli_args", _read_flags)


def names_our_scheduler(scheduler_cls: object) -> bool:
    """A class, or its dotted name."""
    place = scheduler_cls if isinstance(scheduler_cls, str) else getattr(scheduler_cls, "__module__", "")
    return place.startswith("lmfe_heal.")


def _add_processor(classes: list[type]) -> None:
    classes.append(import_module("lmfe_heal.integrations.vllm.plugin").LogitsProcessor)


def _read_flags(_: Any, __: type, args: argparse.Namespace) -> None:
    if names_our_scheduler(getattr(args, "scheduler_cls", None)):
        import_module("lmfe_heal.integrations.vllm.front_end").serve_standard_requests(args)


def _refuse_our_arguments(reason: str) -> None:
    """The front end calls this method once for each request, and no other process does."""
    refusal = ValueError
    with suppress(ImportError, AttributeError):
        refusal = import_module("vllm.exceptions").VLLMValidationError

    def refuse(_: None, params: Any, *__: Any, **___: Any) -> None:
        if ours(getattr(params, "extra_args", None)):
            raise refusal(reason)

    follow(import_module("vllm.sampling_params").SamplingParams, "update_from_generation_config", refuse)
