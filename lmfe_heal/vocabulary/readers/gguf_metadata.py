"""The metadata at the head of a GGUF file. Importing this imports the `gguf` package."""

import struct
from pathlib import Path
from typing import Any

from gguf import GGUFReader, GGUFValueType

from lmfe_heal.errors import VocabularyError

_PREFIX = "tokenizer.ggml."
# In a file of gigabytes a damaged length still fits, and would have us read the weights.
_MAX_BYTES = 2**27
_MAX_ITEMS = 2**22
_MAX_FIELDS = 2**14


def read_tokenizer_fields(path: Path) -> tuple[dict[str, Any], int]:
    """The tokenizer's fields by their short names, and the number of bytes that the metadata takes."""
    try:
        reader = _MetadataReader(path)
        fields = {
            name.removeprefix(_PREFIX): reader.value(field)
            for name, field in reader.fields.items()
            if name.startswith(_PREFIX)
        }
    except (LookupError, OverflowError, RecursionError, ValueError, struct.error) as error:
        raise VocabularyError(f"{path} is a damaged or unfinished GGUF file: {error}") from error
    return fields, int(reader.data_offset)


class _MetadataReader(GGUFReader):
    """Skips the tensors, and reads an array in one go.

    The base class makes NumPy views of each item, which takes many seconds for a vocabulary. Should it stop
    calling these methods, we get the same values, slowly.
    """

    def __init__(self, path: Path) -> None:
        self._arrays: dict[int, list[Any]] = {}
        self._items_left = _MAX_ITEMS
        super().__init__(path)
        if "" in self.fields:  # As where a download has set aside room, and not filled it.
            raise ValueError("a field has no name")

    def value(self, field: Any) -> Any:
        array = self._arrays.get(id(field.parts[-1]))
        return field.contents() if array is None else array

    def _build_tensor_info(self, offs: int, count: int) -> tuple[int, list[Any]]:
        return offs, []

    def _build_fields(self, offs: int, count: int) -> int:
        if count > _MAX_FIELDS:
            raise ValueError(f"it claims {count} metadata fields")
        return super()._build_fields(offs, count)

    def _get_str(self, offset: int) -> Any:
        length, text = super()._get_str(offset)
        self._check_end(offset + 8 + int(length[0]))
        return length, text

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        data = self.data.data[:_MAX_BYTES]
        order = "<" if self.endianess.name == "LITTLE" else ">"
        item_type, count = struct.unpack_from(f"{order}IQ", data, orig_offs)
        end = orig_offs + 12
        self._items_left -= count
        if self._items_left < 0:
            raise ValueError(f"its arrays claim more than {_MAX_ITEMS} items")
        if item_type == GGUFValueType.STRING:
            items, length_at = [], struct.Struct(f"{order}Q").unpack_from
            for _ in range(count):
                start = end + 8
                end = start + length_at(data, end)[0]
                items.append(str(data[start:end], "utf-8"))
        elif item_type == GGUFValueType.ARRAY:
            raise ValueError("it has an array of arrays, which llama.cpp does not read")
        else:
            numbers = self._get(end, self.gguf_scalar_to_np[GGUFValueType(item_type)], count)
            items, end = numbers.tolist(), end + count * numbers.itemsize
        self._check_end(end)
        part = self.data[orig_offs:end]
        self._arrays[id(part)] = items
        return end - orig_offs, [part], [], [GGUFValueType.ARRAY]

    def _check_end(self, end: int) -> None:
        if end > min(len(self.data), _MAX_BYTES):
            raise ValueError(f"a value runs past the end of the file, or past {_MAX_BYTES} bytes of metadata")
