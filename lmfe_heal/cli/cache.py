"""`lmfe-heal cache`: show, warm and clear the disk cache of vocabularies."""

from typing import Annotated

import typer
from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table
from rich.text import Text

from lmfe_heal.cli.terminal import printable
from lmfe_heal.errors import UsageError
from lmfe_heal.vocabulary import cache_entry, cache_folder, loading
from lmfe_heal.vocabulary.cache_folder import CacheFolder

app = typer.Typer(help="Show, warm or clear the disk cache of vocabularies.")


@app.callback(invoke_without_command=True)
def _show_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        show()


@app.command()
def show() -> None:
    """List the cached vocabularies."""
    cache = CacheFolder.from_environment()
    files = cache.files()
    table = Table(
        Column("source", overflow="fold"),
        Column("tokens", justify="right"),
        Column("size", justify="right"),
        box=None,
        pad_edge=False,
    )
    for path, status in files.items():
        if path.suffix == ".vocabulary":
            entry = cache_entry.read(path)
            source = printable(entry[0].source) if entry else "(damaged, or from another version)"
            table.add_row(Text(source), f"{entry[1].size:,}" if entry else "", decimal(status.st_size))
    used = sum(status.st_size for status in files.values())
    off = "" if cache_folder.is_enabled() else " (turned off by LMFE_HEAL_NO_CACHE)"
    _say(f"{cache.path}: {table.row_count} cached, {decimal(used)} of {decimal(cache.max_bytes)}{off}")
    if table.row_count:
        Console().print(table)


@app.command()
def warm(
    sources: Annotated[list[str], typer.Argument(help="Hub ids, model folders or tokenizer files.")],
) -> None:
    """Cache vocabularies now, so that no later process has to build them."""
    if not cache_folder.is_enabled():
        raise UsageError("the cache is turned off by LMFE_HEAL_NO_CACHE")
    cache = CacheFolder.from_environment()
    for name in sources:
        size = loading.load(name, use_cache=True).table.size
        source = loading.locate(name, cache)
        if loading.cached(source, loading.entry_path(source, cache)) is None:
            raise UsageError(
                f"{name} could not be cached: {cache.path} is unwritable, full or bounded too low"
            )
        _say(f"{name}: {size:,} tokens cached")


@app.command()
def clear() -> None:
    """Remove everything from the cache. Running programs are not harmed."""
    cache = CacheFolder.from_environment()
    files = cache.files()
    for path in files:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise UsageError(f"{path} can't be removed: {error.strerror}") from error
    _say(f"{cache.path}: freed {decimal(sum(status.st_size for status in files.values()))}")


def _say(line: str) -> None:
    print(printable(line))
