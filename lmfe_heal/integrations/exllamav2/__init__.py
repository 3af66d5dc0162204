"""The adapter for ExLlamaV2."""

from lmfe_heal.integrations.versions import require_version

require_version("exllamav2", ">=0.3.2,<0.4")

from lmfe_heal.drop_in.exllama import build_token_enforcer_tokenizer_data  # noqa: E402
from lmfe_heal.integrations.exllamav2.engines import wrap  # noqa: E402
from lmfe_heal.integrations.exllamav2.filter import ExLlamaV2TokenEnforcerFilter  # noqa: E402

__all__ = ["ExLlamaV2TokenEnforcerFilter", "build_token_enforcer_tokenizer_data", "wrap"]
