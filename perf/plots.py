"""The two plots of docs/performance.md."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from lmfe_heal.cli.timing.engines import ENGINES, OURS
from perf import maskbench, startup


def latency(comparisons: list[maskbench.Comparison], path: Path) -> None:
    """A panel for each sample. A peer's curve is over the schemas that both it and we pass."""
    figure = Figure(figsize=(3 + 3.2 * len(comparisons), 3.8), layout="constrained")
    panels = figure.subplots(1, len(comparisons), sharey=True, squeeze=False)[0]
    # Each further nine of a percentile gets the same width.
    nines = np.linspace(0.05, 4, 120)
    for panel, comparison in zip(panels, comparisons, strict=True):
        for engine in comparison.replays:
            if times := comparison.times(engine, maskbench.steps, comparison.shared_with_ours(engine)):
                shown = nines[10**nines <= len(times)]
                panel.plot(shown, np.quantile(times, 1 - 10**-shown) / 1000, **_style(engine))
        panel.set(yscale="log", title=f"{comparison.size} schemas", xlabel="percentile of steps")
        panel.set_xticks([np.log10(2), 1, 2, 3, 4], ["50", "90", "99", "99.9", "99.99"])
    panels[0].set_ylabel("one mask and one advance (µs)")
    _save(figure, path)


def start_up(measured: list[startup.Times], path: Path) -> None:
    figure = Figure(figsize=(8, 3.8), layout="constrained")
    panel = figure.subplots()
    for engine in ENGINES:
        if points := [
            (times.size / 1000, times.of(engine) * 1000) for times in measured if engine in times.engines
        ]:
            panel.plot(*zip(*points, strict=True), marker="o", markersize=4, **_style(engine))
    panel.set(yscale="log", xlabel="vocabulary (thousand tokens)", ylabel="piece list to first document (ms)")
    _save(figure, path)


def _style(engine: str) -> dict[str, Any]:
    if engine == OURS:
        return {"label": engine, "color": "black", "linewidth": 2.5}
    return {"label": engine, "color": f"C{list(ENGINES).index(engine) - 1}", "linewidth": 1.3}


def _save(figure: Figure, path: Path) -> None:
    lines = {line.get_label(): line for panel in figure.axes for line in panel.lines}
    figure.legend(lines.values(), lines.keys(), loc="outside right upper", frameon=False)
    for panel in figure.axes:
        panel.grid(alpha=0.3)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The same results give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "perf", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
