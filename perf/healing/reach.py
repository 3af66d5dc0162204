"""Whether healing leaves the uncut text's own tokens within the model's reach."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from lmfe_heal import TokenError, Vocabulary, heal
from perf.healing.texts import Cut
from perf.tables import markdown

MODES = ("0", "1", "d1", "d", "r3", "cover")


def table(sources: Mapping[str, str], cuts: Sequence[Cut]) -> str:
    """Counts the cuts at which they are out of reach."""
    rows = []
    for name, source in sources.items():
        vocabulary = Vocabulary.load(source)
        texts = [(_ids(cut.prompt, vocabulary), _ids(cut.prompt + cut.rest, vocabulary)) for cut in cuts]
        bare = Vocabulary(vocabulary.pieces, eos_token_ids=vocabulary.eos_token_ids)
        cases = [*((vocabulary, mode) for mode in MODES), (bare, "cover")]
        rows.append([name, *(sum(not _is_reachable(*ids, *case) for ids in texts) for case in cases)])
    columns = [*(f"`{mode}`" for mode in MODES), "`cover`, pieces only"]
    return markdown([f"misses in {len(cuts):,} cuts", *columns], rows)


def _ids(text: str, vocabulary: Vocabulary) -> list[int]:
    return heal(text, vocabulary, mode=0).input_ids


def _is_reachable(prompt: list[int], uncut: list[int], vocabulary: Vocabulary, mode: str) -> bool:
    healed = heal(prompt, vocabulary, mode=mode)
    if uncut[: len(healed.input_ids)] != healed.input_ids:
        return False
    matcher = healed.matcher()
    try:
        for token in uncut[len(healed.input_ids) :]:
            matcher.advance(token)
    except TokenError:
        return False
    return True
