"""Draws a trace, for `generate --explain`."""

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from lmfe_heal.cli.terminal import printable
from lmfe_heal.generation import Result, TraceStep

_HEALED, _FORCED, _OVERRULED = "yellow underline", "cyan", "bold red"


def draw_trace(result: Result) -> None:
    """Each mark is a word as well as a colour, so a log shows it too."""
    table = Table(
        *(Column(title, overflow="fold") for title in ("token", "mark", "model wanted")),
        Column("removed", justify="right"),
        Column("place", overflow="fold"),
        box=None,
        pad_edge=False,
    )
    for step in result.trace or ():
        is_overruled = step.wanted_id not in (None, step.token_id)
        removed = step.removed_probability
        table.add_row(
            _token(step),
            _marks(step),
            Text(f"'{_shown(step.wanted_piece or b'')}'" if is_overruled else "", _OVERRULED),
            "" if removed is None else f"{removed:.1%}",
            Text(printable(step.place)),
        )
    Console(stderr=True, highlight=False).print(table)


def _token(step: TraceStep) -> Text:
    healed, new = step.piece[: step.healed_bytes], step.piece[step.healed_bytes :]
    style = _FORCED if step.is_forced else ""
    return Text.assemble("'", (_shown(healed), _HEALED), (_shown(new), style), "'")


def _marks(step: TraceStep) -> Text:
    if step.healed_bytes:
        return Text(f"healed '{_shown(step.piece[: step.healed_bytes])}'", _HEALED)
    return Text("forced" if step.is_forced else "", _FORCED)


def _shown(piece: bytes) -> str:
    return printable(piece.decode(errors="backslashreplace"))
