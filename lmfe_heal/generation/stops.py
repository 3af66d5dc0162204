"""The user's stop strings and stop tokens, which may end an output only where it is complete."""

from collections.abc import Callable, Iterable

from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.vocabulary import Vocabulary


class Stops:
    def __init__(self, conditions: Iterable[str | int], vocabulary: Vocabulary) -> None:
        self.tokens: set[int] = set()
        self._strings: list[bytes] = []
        self._vocabulary = vocabulary
        self.add(conditions)

    def add(self, conditions: Iterable[str | int]) -> None:
        vocabulary = self._vocabulary
        for condition in conditions:
            if isinstance(condition, int):
                self.tokens.add(condition)
            elif not isinstance(condition, str) or not condition:
                raise UsageError(f"a stop condition is a token id or a non-empty string, not {condition!r}")
            else:
                self._strings.append(condition.encode())
                if condition in vocabulary.special_tokens:
                    self.tokens.add(vocabulary.special_tokens[condition])

    def cut(
        self, written: bytearray, *, start: int, new_bytes: int, is_whole: Callable[[bytes], bool]
    ) -> bool:
        """Cuts `written` before a stop string that its last bytes complete, and says whether there was one.

        The output is `written[start:]`. If the cut leaves it incomplete, this raises.
        """
        searched = len(written) - new_bytes
        found = [
            (offset, stop)
            for stop in self._strings
            if (offset := written.find(stop, max(start, searched - len(stop) + 1))) >= 0
        ]
        if not found:
            return False
        offset, stop = min(found)
        del written[offset:]
        if not is_whole(bytes(written[start:])):
            raise stopped_early(f"stop string {stop.decode()!r}")
        return True

    def settled(self, output: bytes) -> bytes:
        """Without an end that more text could make into a stop string."""
        begun = (size for stop in self._strings for size in range(len(stop)) if output.endswith(stop[:size]))
        return output[: len(output) - max(begun, default=0)]


def ends_after(state: State, output: bytes) -> bool:
    reached = state.feed(output)
    return reached is not None and reached.can_end()


def stopped_early(cause: str) -> GenerationError:
    return GenerationError(f"{cause} ended the output before it was complete", setting="stop conditions")
