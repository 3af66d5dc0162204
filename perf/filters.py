"""From an `ExLlamaV2Tokenizer` to a first finished document, through our filter and lm-format-enforcer's."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from time import perf_counter
from types import ModuleType
from typing import Any

from lmfe_heal.cli.timing.engines import OURS
from lmfe_heal.cli.timing.startup import FIRST, SECOND, start_clock
from lmfe_heal.cli.timing.worker import in_new_process
from perf import llama3, results
from perf.tables import figure, markdown, seconds

PEER = "lm-format-enforcer"
PACKAGES = {OURS: "lmfe_heal", PEER: "lmformatenforcer"}
# The engine reads only tokenizer.json. Each has its end token.
HUB = {"SmolLM2": ("HuggingFaceTB/SmolLM2-135M-Instruct", 2), "GPT-2": ("openai-community/gpt2", 50256)}


def run(vocabularies: Path, folder: Path) -> None:
    def measure(scratch: Path) -> Iterator[dict[str, Any]]:
        for name, model_folder, end in _model_folders(vocabularies, scratch):
            times = {
                e: in_new_process(_measure, PACKAGES[e], model_folder, end, timeout=300) for e in PACKAGES
            }
            yield {"vocabulary": name, **times}

    with tempfile.TemporaryDirectory() as scratch:
        results.save(folder / "filters.jsonl", {}, measure(Path(scratch)))


def _model_folders(vocabularies: Path, scratch: Path) -> Iterator[tuple[str, Path, int]]:
    from huggingface_hub import hf_hub_download
    from transformers.convert_slow_tokenizer import TikTokenConverter

    for name, (repository, end) in HUB.items():
        yield name, Path(hf_hub_download(repository, "tokenizer.json")).parent, end
    converted = TikTokenConverter(str(llama3.path(vocabularies)), pattern=llama3.SPLIT_PATTERN).converted()
    converted.add_special_tokens([f"<|special_{index}|>" for index in range(llama3.SPECIAL_TOKENS)])
    converted.save(str(scratch / "tokenizer.json"))
    yield "Llama 3", scratch, llama3.END_OF_TEXT


def _tokenizer(model_folder: Path, end: int) -> Any:
    from tokenizers import Tokenizer

    # Without this the import would build the CUDA extension, which no tokenizer or filter uses.
    sys.modules.setdefault("exllamav2_ext", ModuleType("exllamav2_ext"))
    from exllamav2 import ExLlamaV2Config, ExLlamaV2Tokenizer

    config = ExLlamaV2Config()
    config.model_dir = str(model_folder)
    config.vocab_size = Tokenizer.from_file(str(model_folder / "tokenizer.json")).get_vocab_size()
    config.bos_token_id = config.eos_token_id = config.pad_token_id = end
    config.generation_config = {}
    tokenizer = ExLlamaV2Tokenizer(config)
    tokenizer.get_id_to_piece_list()  # The generators make this list anyway, so no filter is charged for it.
    return tokenizer


def _measure(package: str, model_folder: Path, end: int) -> dict[str, float]:
    import torch

    tokenizer = _tokenizer(model_folder, end)
    library, adapter = import_module(package), import_module(f"{package}.integrations.exllamav2")
    documents = [tokenizer.encode(text.decode())[0].tolist() for _, text in (FIRST, SECOND)]
    logits = torch.zeros(-(-tokenizer.config.vocab_size // 32) * 32)

    def write(schema: Any, tokens: list[int], shared: Any) -> float:
        constraint = adapter.ExLlamaV2TokenEnforcerFilter(library.JsonSchemaParser(schema), shared)
        constraint.begin("")
        for token in [*tokens, end]:
            if package == PACKAGES[OURS] and constraint.can_mask_logits():
                constraint.prepare_logit_mask()
                allowed = constraint.mask_logits(logits.zero_())[token] == 0
            else:
                allowed = token in constraint.next()[0]
            if not allowed:
                raise RuntimeError(f"token {token} of a valid document was masked")
            constraint.feed(torch.tensor([[token]]))
        return perf_counter()

    began = start_clock()
    # lm-format-enforcer shares work between filters only if it is handed this.
    shared = (
        adapter.build_token_enforcer_tokenizer_data(tokenizer) if package == PACKAGES[PEER] else tokenizer
    )
    first = write(FIRST[0], documents[0], shared)
    second = write(SECOND[0], documents[1], shared)
    return {"size": tokenizer.config.vocab_size, "first": first - began, "second": second - first}


def ratio(record: dict[str, Any]) -> float:
    return record[OURS]["first"] / record[PEER]["first"]


def report(run: results.Run) -> str:
    rows = [
        [
            record["vocabulary"],
            f"{record[OURS]['size']:,}",
            *(seconds(record[engine]["first"]) for engine in PACKAGES),
            figure(ratio(record)),
            *(seconds(record[engine]["second"]) for engine in PACKAGES),
        ]
        for record in run.records
    ]
    second = [f"second filter, {engine}" for engine in PACKAGES]
    return markdown(["vocabulary", "tokens", *PACKAGES, "ratio", *second], rows)
