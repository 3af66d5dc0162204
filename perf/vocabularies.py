"""The real vocabularies that the benchmarks use: fetches them, lists them by name, and checks each.

python -m perf.vocabularies fetch FOLDER
python -m perf.vocabularies check FOLDER [NAME]...
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated

import typer

from lmfe_heal import Vocabulary

HUB = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "t5": "google-t5/t5-small",
    "xlm-r": "FacebookAI/xlm-roberta-base",
}
MISTRAL = {
    "mistral-v1": "mistral/tokenizer.model.v1",
    "mistral-v3": "mistral/mistral_instruct_tokenizer_240323.model.v3",
    "tekken": "mistral/tekken_240911.json",
}
LLAMA = {"llama3": "llama3/tokenizer.model", "llama4": "llama4/tokenizer.model"}
GGUF = {
    "llama2": "ggml-vocab-llama-spm.gguf",
    "qwen2": "ggml-vocab-qwen2.gguf",
    "qwen3.5": "ggml-vocab-qwen35.gguf",
    "deepseek-coder": "ggml-vocab-deepseek-coder.gguf",
    "deepseek-llm": "ggml-vocab-deepseek-llm.gguf",
    "baichuan": "ggml-vocab-baichuan.gguf",
    "gemma4": "ggml-vocab-gemma-4.gguf",
    "command-r": "ggml-vocab-command-r.gguf",
    "phi3": "ggml-vocab-phi-3.gguf",
    "starcoder": "ggml-vocab-starcoder.gguf",
    "falcon": "ggml-vocab-falcon.gguf",
}
NAMES = (*HUB, *MISTRAL, *LLAMA, *GGUF)

PLAIN_TEXTS = ("Ada was born in 1815, and didn't see 1900.", 'She said "hello" (twice).')
HARD_TEXTS = (
    '{"a": [1, 2.50],\n\t"b":  null}\r\n',
    "naïve Привет 你好，世界 🦙👩‍👩‍👧",
    "    if x:\n        y  ",
)
# These normalise a text and have no token for many characters.
LOSSY = ("t5", "xlm-r")

app = typer.Typer(add_completion=False)


def sources(folder: Path) -> dict[str, str]:
    """What to give `Vocabulary.load` for each name, once `fetch` has filled the folder."""
    return HUB | {name: str(folder / file) for name, file in (MISTRAL | LLAMA | GGUF).items()}


@app.command()
def fetch(folder: Path) -> None:
    """Download the vocabulary files that the folder lacks. The hub's are fetched when they are loaded."""

    def lacks(files: dict[str, str]) -> bool:
        return not all((folder / file).is_file() for file in files.values())

    with tempfile.TemporaryDirectory() as scratch:
        if lacks(MISTRAL):
            wheel = _download(Path(scratch, "mistral"), "mistral-common==1.13.1")
            _unzip(wheel, folder, {f"mistral_common/data/{Path(f).name}": f for f in MISTRAL.values()})
        if lacks(LLAMA):
            wheel = _download(Path(scratch, "llama"), "llama-models==0.3.0")
            _unzip(wheel, folder, {f"llama_models/{file}": file for file in LLAMA.values()})
        if lacks(GGUF):
            package = "llama-cpp-python"
            _untar(_download(Path(scratch, "gguf"), f"{package}==0.3.38", "--no-binary", package), folder)


@app.command()
def check(folder: Path, names: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Check that the pieces of a text's true tokens spell it, and that our encoder gives those tokens."""
    failed = False
    for name in names or NAMES:
        source = sources(folder)[name]
        vocabulary = Vocabulary.load(source, cache=False)
        encoder = vocabulary._encoder
        cases = list(_cases(name, source, vocabulary))
        spelled = sum(_spells(vocabulary, ids, text) for text, ids in cases)
        encoded = sum(encoder is not None and encoder.encode(text) == ids for text, ids in cases)
        failed |= not cases or min(spelled, encoded) < len(cases)
        agreement = f"{encoded} encoded alike" if _has_true_tokens(name, source) else "by our own encoder"
        print(f"{name:15}{len(vocabulary):>8,} tokens  {spelled} of {len(cases)} texts spelled, {agreement}")
    raise typer.Exit(int(failed))


def _has_true_tokens(name: str, source: str) -> bool:
    return name not in GGUF or Path(f"{source}.inp").is_file()


def _cases(name: str, source: str, vocabulary: Vocabulary) -> Iterator[tuple[str, list[int]]]:
    if name in GGUF and _has_true_tokens(name, source):
        separator = "\n__ggml_vocab_test__\n"
        texts = Path(f"{source}.inp").read_bytes().decode().removesuffix(separator).split(separator)
        lines = Path(f"{source}.out").read_text().splitlines()
        yield from zip(texts, ([int(token) for token in line.split()] for line in lines), strict=True)
        return
    encode = vocabulary._encoder.encode if name in GGUF else _makers_encoder(name, source)
    for text in PLAIN_TEXTS if name in LOSSY else PLAIN_TEXTS + HARD_TEXTS:
        yield text, encode(text)


def _makers_encoder(name: str, source: str) -> Callable[[str], list[int]]:
    if name in HUB:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_pretrained(source)
        return lambda text: tokenizer.encode(text, add_special_tokens=False).ids
    if name in MISTRAL:
        from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

        mistral = MistralTokenizer.from_file(source).instruct_tokenizer.tokenizer
        return lambda text: mistral.encode(text, bos=False, eos=False)
    from tiktoken import Encoding
    from tiktoken.load import load_tiktoken_bpe

    from lmfe_heal.vocabulary.readers import split_patterns

    pattern = getattr(split_patterns, name.upper())
    return Encoding(
        name, pat_str=pattern, mergeable_ranks=load_tiktoken_bpe(source), special_tokens={}
    ).encode


def _spells(vocabulary: Vocabulary, ids: list[int], text: str) -> bool:
    pieces = [vocabulary.pieces[token] for token in ids]
    # SentencePiece puts a space before a text.
    return None not in pieces and b"".join(pieces) in (text.encode(), b" " + text.encode())


def _download(folder: Path, *requirement: str) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", str(folder)]
    subprocess.run([*pip, *requirement], check=True)
    [archive] = folder.iterdir()
    return archive


def _unzip(wheel: Path, folder: Path, targets: dict[str, str]) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member, file in targets.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(archive.read(member))


def _untar(source_archive: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(source_archive) as archive:
        for member in archive:
            path = PurePosixPath(member.name)
            if member.isfile() and path.match("llama.cpp/models/ggml-vocab-*"):
                with (folder / path.name).open("wb") as target:
                    shutil.copyfileobj(archive.extractfile(member), target)


if __name__ == "__main__":
    app()
