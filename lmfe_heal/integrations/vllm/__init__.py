"""The adapter for vLLM: a plug-in that it loads, and `wrap`. Only the plug-in imports vLLM or torch."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from lmfe_heal.integrations.versions import require_version
from lmfe_heal.integrations.vllm.drop_in import (
    VLLMLogitsProcessor,
    build_token_enforcer_tokenizer_data,
    build_vllm_logits_processor,
    build_vllm_token_enforcer_tokenizer_data,
)
from lmfe_heal.integrations.vllm.registration import SUPPORTED
from lmfe_heal.integrations.vllm.wrapping import wrap
from lmfe_heal.serving.errors import ServerError

if TYPE_CHECKING:
    from lmfe_heal.integrations.vllm.backend import Scheduler as Scheduler
    from lmfe_heal.integrations.vllm.plugin import LogitsProcessor as LogitsProcessor

__all__ = [
    "ServerError",
    "VLLMLogitsProcessor",
    "build_token_enforcer_tokenizer_data",
    "build_vllm_logits_processor",
    "build_vllm_token_enforcer_tokenizer_data",
    "wrap",
]


def __getattr__(name: str) -> Any:
    if name == "LogitsProcessor":
        from lmfe_heal.integrations.vllm.plugin import LogitsProcessor

        return LogitsProcessor
    if name == "Scheduler":
        require_version("vllm", SUPPORTED)
        from lmfe_heal.integrations.vllm.backend import Scheduler

        return Scheduler
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
