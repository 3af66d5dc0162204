"""One request in a worker. It never raises, as that would end the engine and all its other requests."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lmfe_heal.errors import TokenError
from lmfe_heal.masking import Matcher
from lmfe_heal.serving.arguments import Arguments
from lmfe_heal.serving.constraints import Constraints

_logger = logging.getLogger("lmfe_heal")


class Follower:
    """Follows the tokens that the engine has committed. A row that it leaves empty gets the fault token."""

    def __init__(
        self,
        constraints: Callable[[], Constraints],
        extra_args: Mapping[str, Any],
        logger: logging.Logger = _logger,
    ) -> None:
        self._logger = logger
        self.taken = 0
        self._matcher: Matcher | None = None
        try:
            self._matcher = constraints().matcher(Arguments.read(extra_args))
        except Exception:
            self._logger.exception("A request's constraint can't be built, so the request fails")

    def catch_up(self, count: int, new_tokens: Sequence[int]) -> None:
        """The output has `count` tokens. Fewer than were `taken` means that the engine has gone back."""
        try:
            if self._matcher is not None:
                self._matcher.rollback(max(self.taken - count, 0))
                for token_id in new_tokens:
                    self._matcher.advance(token_id)
        except Exception:
            self._logger.exception("A request's constraint can't take its last token, so the request fails")
            self._matcher = None
        self.taken = count

    def fail(self) -> None:
        if self._matcher is not None:
            self._logger.error(
                "A request fails: its settings ban all that it may write, or its logits are NaN"
            )
        self._matcher = None

    def fill(self, bitmask: Any, draft: Sequence[int]) -> None:
        """Fills row i with the mask after the first i draft tokens."""
        matcher, filled = self._matcher, 0
        try:
            if matcher is not None:
                matcher.fill_bitmask(bitmask[0])
                filled, matcher = 1, matcher.copy() if draft else matcher
                for token_id in draft:
                    matcher.advance(token_id)
                    matcher.fill_bitmask(bitmask[filled])
                    filled += 1
        except TokenError:
            pass  # The row before forbids this draft token, so the engine never reaches the rest.
        except Exception:
            self._logger.exception("A request's mask can't be made, so the request fails if it gets there")
            if not filled:
                self._matcher = None
        bitmask[filled:] = 0
