"""Writes the kept results into a page, between its `<!-- results: NAME -->` and `<!-- end -->` lines."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from pathlib import Path

from perf import (
    combinators,
    conformance,
    filters,
    limits,
    logits,
    maskbench,
    memory,
    results,
    scaling,
    server_load,
    startup,
    stress,
    targets,
    throughput,
    walks,
)

_BLOCK = re.compile(r"(<!-- results: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def write(folder: Path, page: Path) -> str:
    """Gives the table of targets."""
    from perf import plots  # Here, so that no measured process has matplotlib in its heap.

    def tables(pattern: str, report: Callable[[results.Run], str]) -> str:
        return "\n\n".join(report(results.load(path)) for path in sorted(folder.glob(pattern)))

    comparisons, start_ups = maskbench.comparisons(folder), startup.load(folder)
    scaled = scaling.load(folder)
    blocks = {
        "environment": _environments(folder),
        "targets": targets.report(folder, comparisons),
        "maskbench": "\n\n".join(comparison.report() for comparison in comparisons),
        "server-load": tables("server-load.jsonl", server_load.report),
        "combinators": tables("combinators.jsonl", combinators.report),
        "stress": tables("stress.jsonl", stress.report),
        "startup": startup.report(start_ups) if start_ups else "",
        "filters": tables("filters.jsonl", filters.report),
        "scaling": scaling.report(scaled) if scaled else "",
        "logits": tables("logits-*.jsonl", logits.report),
        "throughput": tables("throughput.jsonl", throughput.report),
        "limits": tables("limits.jsonl", limits.report),
        "memory": tables("memory.jsonl", memory.report),
        "conformance": tables("conformance.jsonl", conformance.report),
        "walks": tables("walks.jsonl", walks.report),
    }
    if comparisons:
        plots.latency(comparisons, page.parent / "images" / "latency.svg")
        blocks["maskbench"] = f"![Step time by percentile](images/latency.svg)\n\n{blocks['maskbench']}"
    if start_ups:
        plots.start_up(start_ups, page.parent / "images" / "startup.svg")
        blocks["startup"] = f"![Start-up against vocabulary size](images/startup.svg)\n\n{blocks['startup']}"

    def filled(block: re.Match[str]) -> str:
        return f"{block[1]}\n{blocks[block[2]] or 'Not measured.'}\n\n{block[3]}"

    page.write_text(_BLOCK.sub(filled, page.read_text(encoding="utf-8")), encoding="utf-8")
    return blocks["targets"]


def _environments(folder: Path) -> str:
    """One paragraph, unless the parts were run in different places."""
    paragraphs = {}
    for path in sorted(folder.rglob("*.jsonl")):
        with path.open(encoding="utf-8") as file:
            environment = json.loads(file.readline())["environment"]
        text = "Measured on {date}: {machine}, Python {python}, {kernel} kernel. Peers: {peers}."
        paragraphs[text.format(**environment)] = None
    return "\n\n".join(paragraphs)
