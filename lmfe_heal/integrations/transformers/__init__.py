"""The adapter for transformers."""

from lmfe_heal.integrations.versions import require_version

require_version("transformers", ">=5,<6")

from lmfe_heal.integrations.transformers.drop_in import (  # noqa: E402
    TransformersPrefixAllowedTokensFn,
    build_token_enforcer_tokenizer_data,
    build_transformers_prefix_allowed_tokens_fn,
    generate_enforced,
)
from lmfe_heal.integrations.transformers.engine import wrap  # noqa: E402
from lmfe_heal.integrations.transformers.processor import TokenEnforcerLogitsProcessor  # noqa: E402

__all__ = [
    "TokenEnforcerLogitsProcessor",
    "TransformersPrefixAllowedTokensFn",
    "build_token_enforcer_tokenizer_data",
    "build_transformers_prefix_allowed_tokens_fn",
    "generate_enforced",
    "wrap",
]
