"""The adapter for ExLlamaV3."""

from lmfe_heal.integrations.versions import require_version

require_version("exllamav3", ">=1.6,<2")

from lmfe_heal.drop_in.exllama import build_token_enforcer_tokenizer_data  # noqa: E402
from lmfe_heal.integrations.exllamav3.engines import wrap  # noqa: E402
from lmfe_heal.integrations.exllamav3.filter import ExLlamaV3TokenEnforcerFilter  # noqa: E402

__all__ = ["ExLlamaV3TokenEnforcerFilter", "build_token_enforcer_tokenizer_data", "wrap"]
