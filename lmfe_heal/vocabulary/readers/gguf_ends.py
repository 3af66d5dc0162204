"""The tokens of a GGUF file on which llama.cpp stops. The file names a few, and it knows the rest by name."""

from typing import Any

from lmfe_heal.vocabulary.settings import USUAL_END_NAMES, usual_end_ids

_NAMES = (
    *("</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "<|end|>"),
    *("<|eot_id|>", "<|eot|>", "<EOT>", "_<EOT>", "[EOT]", "<|im_end|>", "<|ifm|im_end|>", "[e~["),
    *("<end_of_turn>", "<turn|>", "<end_of_utterance>", "<|return|>", "<|flush|>"),
    *("<|eom_id|>", "<|call|>", "<|calls|>", "<|tool_response>"),
)
OTHER_END_NAMES = [name for name in USUAL_END_NAMES if name not in _NAMES]
"""llama.cpp does not know these, but a model that writes one has finished."""
# A model that fills in the middle of a file has finished when it pads, or starts another file.
_NAMES_BY_ROLE = {
    "fim_pad": ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    "fim_rep": ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "fim_sep": ("<|file_sep|>", "<|plamo:file_separator|>"),
}
_SIGNS_OF_HTML = {"<|tool_response>", "<|plamo:eos|>", '<rfl:parameter name="'}
"""In a vocabulary with one of these, `</s>` is a tag like any other."""


def end_ids(fields: dict[str, Any]) -> list[int]:
    names = [*_NAMES, *(("<|user|>", "<|observation|>") if fields.get("pre") == "flint" else ())]
    names += [name for role, usual in _NAMES_BY_ROLE.items() if not role_ids(fields, role) for name in usual]
    wanted = {*names, *_SIGNS_OF_HTML}
    ids = {name: token for token, name in enumerate(fields["tokens"]) if name in wanted}
    if _SIGNS_OF_HTML & ids.keys():
        names.remove("</s>")
    listed = [token for token in fields.get("eos_token_ids", ()) if 0 <= token < len(fields["tokens"])]
    by_name = usual_end_ids(ids, names)
    ends = role_ids(fields, "eos", "eot", "eom") + listed + by_name + role_ids(fields, *_NAMES_BY_ROLE)
    # Where it only closes a message, it is no end even if the file gives it a role.
    return [token for token in ends if token != ids.get("<|end|>") or token in by_name]


def role_ids(fields: dict[str, Any], *roles: str) -> list[int]:
    ids = [fields.get(f"{role}_token_id", -1) for role in roles]
    return [token for token in ids if 0 <= token < len(fields["tokens"])]
