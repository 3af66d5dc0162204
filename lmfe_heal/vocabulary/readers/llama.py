"""What Meta's tiktoken files leave out: the split pattern, and the special tokens that follow the ranks."""

from collections.abc import Callable
from typing import NamedTuple

from lmfe_heal.vocabulary.readers import split_patterns


class KnownFile(NamedTuple):
    pattern: str
    special_names: Callable[[], list[str]]


def _named(names: str) -> list[str]:
    return [f"<|{name}|>" for name in names.split()]


def _reserved(start: int, stop: int, group: str = "") -> list[str]:
    return [f"<|{group}reserved_special_token_{number}|>" for number in range(start, stop)]


def _llama3_names() -> list[str]:
    return [
        *_named("begin_of_text end_of_text"),
        *_reserved(0, 2),
        *_named("finetune_right_pad_id step_id start_header_id end_header_id eom_id eot_id python_tag image"),
        *_reserved(2, 246),
    ]


def _llama4_names() -> list[str]:
    return [
        *_named("begin_of_text end_of_text fim_prefix fim_middle fim_suffix"),
        *_named("header_start header_end eom eot step"),
        *_reserved(0, 6, "text_post_train_"),
        *_named("python_start python_end finetune_right_pad"),
        *_reserved(8, 69, "text_post_train_"),
        *_named("image_start image_end"),
        *_reserved(0, 2, "vision_"),
        *_named("tile_x_separator tile_y_separator"),
        *_reserved(2, 6, "vision_"),
        *_named("image vision_reserved_special_token_6 patch"),
        *_reserved(7, 1048, "vision_"),
        *_reserved(0, 8, "reasoning_"),
        *_named("reasoning_thinking_start reasoning_thinking_end"),
        *_reserved(0, 904),
    ]


BY_CHECKSUM = {
    0x48279218: KnownFile(split_patterns.LLAMA3, _llama3_names),
    0x82BEE67: KnownFile(split_patterns.LLAMA4, _llama4_names),
}
"""By the CRC-32 of all pieces end to end, which neither a file's name nor its line ends change."""
