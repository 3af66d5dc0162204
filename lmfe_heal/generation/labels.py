"""`choose`: the model's probability for each of several texts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from lmfe_heal.chat.messages import checked_message, is_chat, is_continued
from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.generation.engine import Model, Options
from lmfe_heal.generation.request import Prompt, Request
from lmfe_heal.generation.row import Probe
from lmfe_heal.generation.trace import as_array
from lmfe_heal.healing import images_of
from lmfe_heal.healing.exact import _log_sum
from lmfe_heal.healing.rollback import spell
from lmfe_heal.masking.forcing import _split
from lmfe_heal.parsers.public.arguments import utf8
from lmfe_heal.vocabulary import Vocabulary

_OPTIONS = ("heal", "special_tokens", "chat_template_kwargs")
_CLOSERS = "\n\r.,;:!?\"'`)]}<|。，、；：！？」』）”»।؟،"

Path = tuple[int, ...]
_closing_tokens: WeakKeyDictionary[Vocabulary, NDArray[np.intp]] = WeakKeyDictionary()


class Choice:
    """The labels' tokens form a tree. The engine scores a probe at each node, from the root on."""

    def __init__(self, prompt: Prompt, labels: Iterable[str], options: Options, model: Model) -> None:
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise UsageError(f"choose samples nothing and takes no {unknown[0]}, only {', '.join(_OPTIONS)}")
        labels, vocabulary = _checked(labels), model.vocabulary
        request = Request(**options)
        healed = request.healed_for_labels(prompt, model)
        paths = [_tokens(healed.pending, label, vocabulary) for label in labels]
        # What all labels start with is read with the prompt, as it changes no share.
        shared = next((size for size, ids in enumerate(zip(*paths, strict=False)) if len(set(ids)) > 1), None)
        shared = min(map(len, paths)) if shared is None else shared
        root = [*request.input_ids(healed, model), *paths[0][:shared]]
        self._paths = {label: path[shared:] for label, path in zip(labels, paths, strict=True)}

        children: dict[Path, set[int]] = {}
        for path in self._paths.values():
            for size in range(len(path) + 1):
                children.setdefault(path[:size], set()).update(path[size : size + 1])
        is_reply = is_chat(prompt) and not is_continued(checked_message(prompt[-1]))
        ends = np.array(vocabulary.eos_token_ids, np.intp) if is_reply else _closing(vocabulary)
        self._nodes = {path: _Node([*root, *path], children[path], ends, model) for path in sorted(children)}
        for node in self._nodes.values():
            node.images = images_of(healed)

    @property
    def probes(self) -> list[Probe]:
        return list(self._nodes.values())

    def probabilities(self) -> dict[str, float]:
        """Once the probes have been scored."""
        scores = np.array([self._log_probability(path) for path in self._paths.values()])
        if not np.isfinite(scores.max()):
            raise GenerationError("the model gives no label any probability, or its logits are NaN")
        weights = np.exp(scores - scores.max())
        shares = zip(self._paths, (weights / weights.sum()).tolist(), strict=True)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    def _log_probability(self, path: Path) -> float:
        return float(sum(self._nodes[path[:size]].logits[token] for size, token in enumerate([*path, None])))


class _Node(Probe):
    """Of a row of logits it keeps the log probability of each child, and under None that of ending here."""

    def __init__(self, ids: list[int], children: set[int], ends: NDArray[np.intp], model: Model) -> None:
        super().__init__(ids, model.vocabulary, model.context_length)
        self._children, self._ends = list(children), ends

    def keep(self, logits: Any) -> None:
        scores = as_array(logits, len(self.vocabulary)).astype(np.float64)
        total = _log_sum(scores)
        ends = self._ends[(self._ends < len(scores)) & ~np.isin(self._ends, self._children)]
        self._logits = {token: scores[token] - total for token in self._children}
        self._logits[None] = _log_sum(scores[ends]) - total
        self.finish_reason = "stop"


def _checked(labels: Iterable[str]) -> list[str]:
    if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
        raise UsageError(f"labels must be a list of strings, not {labels!r:.60}")
    checked: dict[str, None] = {}
    for label in labels:
        if not isinstance(label, str) or not label:
            raise UsageError(f"a label is a string that is not empty, not {label!r:.60}")
        if label in checked:
            raise UsageError(f"the label {label!r:.60} is given twice")
        checked[label] = None
    if not checked:
        raise UsageError("there are no labels to choose from")
    return list(checked)


def _tokens(pending: bytes, label: str, vocabulary: Vocabulary) -> Path:
    """The prompt's end and the label, as the tokenizer splits the two together."""
    text = pending + utf8(label, "a label")
    tokens = _split(text, vocabulary)
    if spell(tokens, vocabulary) != text:
        raise UsageError(f"the vocabulary can't write the label {label!r:.60}")
    return tuple(tokens)


def _closing(vocabulary: Vocabulary) -> NDArray[np.intp]:
    """The tokens that end a label in running text, where a model has no turn to end."""
    if vocabulary not in _closing_tokens:
        signs = tuple(sign.encode() for sign in _CLOSERS)
        ids = [token for token, piece in enumerate(vocabulary.pieces) if piece and piece.startswith(signs)]
        _closing_tokens[vocabulary] = np.array([*vocabulary.eos_token_ids, *ids], np.intp)
    return _closing_tokens[vocabulary]
