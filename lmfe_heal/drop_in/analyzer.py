"""`FormatEnforcerAnalyzer`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.drop_in.enforcer import TokenEnforcer
from lmfe_heal.vocabulary import table_of


class FormatEnforcerAnalyzer:
    """Shows, token by token, how far the constraint took the model from what it would have written.

    It keeps every row of logits that it is given, so make one for each generation.
    """

    def __init__(self, token_enforcer: TokenEnforcer) -> None:
        self.token_enforcer = token_enforcer
        self.raw_logits: dict[tuple[int, ...], NDArray[Any]] = {}

    def report_raw_logits(self, output_tokens: Sequence[int], logits: Any) -> None:
        """Notes the logits that the model gave after these tokens, before any mask."""
        if hasattr(logits, "is_cpu"):
            logits = logits.detach().float().cpu().numpy()
        self.raw_logits[_ids(output_tokens)] = np.array(logits).ravel()

    def generate_report_dict(self, output_tokens: Sequence[int]) -> dict[str, list[Any]]:
        """Columns for a data frame, with a row for each token whose logits were noted.

        `generated_*` is that token, and `leading_*` is the model's favourite. A score is a probability.
        """
        tokens = _ids(output_tokens)
        columns = ("token", "token_idx", "score")
        report: dict[str, list[Any]] = {f"{k}_{c}": [] for k in ("generated", "leading") for c in columns}
        for size in sorted({len(noted) for noted in self.raw_logits if len(noted) < len(tokens)}):
            if (logits := self.raw_logits.get(tokens[:size])) is None:
                continue
            weights = np.exp(logits.astype(np.float64) - logits.max())
            for kind, token in (("generated", tokens[size]), ("leading", int(logits.argmax()))):
                report[f"{kind}_token"].append(self._text(token))
                report[f"{kind}_token_idx"].append(token)
                report[f"{kind}_score"].append(float(weights[token] / weights.sum()))
        return report

    def _text(self, token: int) -> str:
        vocabulary = self.token_enforcer._vocabulary
        if piece := table_of(vocabulary).piece(token):
            return piece.decode(errors="replace")
        names = [name for name, special in vocabulary.special_tokens.items() if special == token]
        return names[0] if names else self.token_enforcer.decoder([token])


def _ids(tokens: Any) -> tuple[int, ...]:
    return tuple(tokens.tolist() if hasattr(tokens, "tolist") else tokens)
