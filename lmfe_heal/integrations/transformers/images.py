"""Images in messages, through a vision model's processor."""

import base64
import copy
import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from lmfe_heal.chat.model import ImageReader
from lmfe_heal.errors import UsageError

_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
_FETCH_SECONDS = 30
_BY_TOKEN = ("token_type_ids", "cross_attention_mask")


def split_processor(given: Any) -> tuple[Any, Any, ImageReader | None]:
    """Of a tokenizer or a processor: the tokenizer, one that renders its chats, and what reads its images."""
    if not hasattr(type(given), "get_attributes") or not hasattr(given, "tokenizer"):
        return given, given, None
    renderer = copy.copy(given.tokenizer)
    renderer.chat_template = given.chat_template or renderer.chat_template
    return given.tokenizer, renderer, _Reader(given) if hasattr(given, "image_processor") else None


@dataclass(frozen=True, eq=False)
class Images:
    """What a processor makes of a prompt's images."""

    tensors: dict[str, Any]
    places: Sequence[int]
    """For each token of the prompt, the one that stands for it in the tensors."""

    def inputs(self, length: int, model: Any) -> dict[str, Any]:
        """The model's arguments beside so many ids. Those past the prompt are text, as its last one is."""
        places = [*self.places[:length], *[self.places[-1]] * (length - len(self.places))]
        inputs = {}
        for name, value in self.tensors.items():
            if isinstance(value, torch.Tensor):
                value = value[:, places] if name.endswith(_BY_TOKEN) else value
                value = value.to(model.device, model.dtype if value.is_floating_point() else None)
            inputs[name] = value
        return inputs


class _Reader:
    def __init__(self, processor: Any) -> None:
        self._processor = processor

    def __call__(
        self, text: str, images: Sequence[Any], respell: Callable[[list[int]], list[tuple[int, int]]]
    ) -> tuple[list[int], Images | None]:
        start = self._processor.tokenizer.bos_token
        options = {"add_special_tokens": not (start and text.startswith(start)), "return_tensors": "pt"}
        loaded = [_loaded(image) for image in images]
        try:
            if loaded:
                tensors = dict(self._processor(text=[text], images=[loaded], **options))
            else:
                tensors = dict(self._processor.tokenizer([text], **options))
        except (TypeError, ValueError) as error:
            raise UsageError(f"the processor refuses these images: {error}") from error
        tensors.pop("attention_mask", None)
        places, ids = zip(*respell(tensors.pop("input_ids")[0].tolist()), strict=True)
        return list(ids), Images(tensors, places) if loaded else None


def _loaded(source: Any) -> Any:
    """A `data:` URL is only ever decoded. Any other string is a path or a web address, as in transformers."""
    from PIL import Image
    from transformers.image_utils import load_image

    if hasattr(source, "shape"):
        return source
    try:
        if isinstance(source, str) and source[:5].lower() == "data:":
            source = base64.b64decode(source.partition(",")[2])
        if not isinstance(source, bytes):
            return load_image(
                os.fspath(source) if isinstance(source, os.PathLike) else source, _FETCH_SECONDS
            )
        image = Image.open(io.BytesIO(source), formats=_FORMATS)
        if image.width * image.height > (Image.MAX_IMAGE_PIXELS or float("inf")):
            raise ValueError(f"it has more than {Image.MAX_IMAGE_PIXELS} pixels")
        return load_image(image)
    except Exception as error:  # Each decoder, and the HTTP client, has errors of its own.
        raise UsageError(f"an image can't be read: {error!s:.300}") from error
