"""The adapter for llama-cpp-python."""

from lmfe_heal.integrations.versions import require_version

require_version("llama-cpp-python", ">=0.3.16,<0.4")

from lmfe_heal.integrations.llamacpp.drop_in import (  # noqa: E402
    LlamaCppLogitsProcessor,
    build_llamacpp_logits_processor,
    build_token_enforcer_tokenizer_data,
)
from lmfe_heal.integrations.llamacpp.engine import wrap  # noqa: E402
from lmfe_heal.integrations.llamacpp.processor import TokenEnforcerLogitsProcessor  # noqa: E402

__all__ = [
    "LlamaCppLogitsProcessor",
    "TokenEnforcerLogitsProcessor",
    "build_llamacpp_logits_processor",
    "build_token_enforcer_tokenizer_data",
    "wrap",
]
