"""Masks logits on their own device. Only `Readback.wait` ever waits for it."""

import warnings
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

_devices_without_kernel: set[Any] = set()


class Readback:
    """An array on its way to the host. It has arrived once the host has read anything computed after it."""

    def __init__(self, values: Any) -> None:
        self._event = None
        if is_tensor(values) and values.is_cuda:
            stream = torch_module().cuda.current_stream(values.device)
            values = values.to("cpu", non_blocking=True)  # Torch takes pinned memory for this.
            self._event = stream.record_event()
        self._values = values

    def wait(self) -> NDArray[Any]:
        if self._event is not None and not self._event.query():
            self._event.synchronize()
        return np.asarray(on_host(self._values))


def mask_on_device(logits: Any, bitmask: Any, rows: Any) -> None:
    """For two-dimensional logits that the bitmask fits."""
    torch, device = torch_module(), logits.device
    if is_remote(rows):
        rows = torch.arange(len(logits), device=device)[rows.to(device)]  # The device checks their range.
    bitmask, rows = send([bitmask, rows], device)
    if _suits_kernel(logits) and device not in _devices_without_kernel:
        try:
            with torch.cuda.device(logits.get_device()):
                _kernel().mask_logits(logits, bitmask.contiguous(), rows)
            return
        except Exception as error:  # Triton needs a C compiler, and a GPU that it knows.
            _devices_without_kernel.add(device)
            warnings.warn(f"masking on {device} is slower, as Triton fails there: {error}", stacklevel=4)
    mask_with_torch(logits, bitmask, rows)


def mask_with_torch(logits: Any, bitmask: Any, rows: Any) -> None:
    """What the kernel does, for any device, with temporaries as large as the logits."""
    torch, device = torch_module(), logits.device
    height, width = logits.shape
    octets = bitmask.contiguous().view(torch.uint8)
    bits = 1 << torch.arange(8, dtype=torch.uint8, device=device)
    forbidden = ((octets.unsqueeze(-1) & bits) == 0).flatten(-2)[..., :width]
    if forbidden.shape[-1] < width:
        forbidden = torch.nn.functional.pad(forbidden, (0, width - forbidden.shape[-1]), value=True)
    if rows is not None:
        chosen = torch.zeros((height, 1), dtype=torch.bool, device=device)
        forbidden = forbidden & chosen.index_fill_(0, rows.long(), True)
    logits.masked_fill_(forbidden, -np.inf)


def send(arrays: list[Any], device: Any) -> list[Any]:
    """Integer arrays, or None, on the device. All that are on the host go in one transfer, as int32."""
    sent = [array.to(device) if is_remote(array) else array for array in arrays]
    local = {at: on_host(each) for at, each in enumerate(arrays) if each is not None and not is_remote(each)}
    if local:
        torch, sizes = torch_module(), [array.size for array in local.values()]
        # The transfer runs later, from a copy of our own, so the caller may refill the originals at once.
        is_cuda = device.type == "cuda"
        staged = torch.empty(sum(sizes), dtype=torch.int32, device="cpu", pin_memory=is_cuda)
        np.concatenate(list(local.values()), axis=None, out=staged.numpy())
        parts = staged.to(device, non_blocking=is_cuda).split(sizes)
        for (at, array), part in zip(local.items(), parts, strict=True):
            sent[at] = part.view(array.shape)
    return sent


def _suits_kernel(logits: Any) -> bool:
    """Torch records gradients, and refuses rows that share their memory."""
    return bool(logits.is_cuda and not logits.requires_grad and all(logits.stride()) and _has_triton())


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


@cache
def _kernel() -> Any:
    return import_module("lmfe_heal.kernel.logits_triton")


def is_tensor(value: Any) -> bool:
    return hasattr(value, "is_cpu")


def is_remote(value: Any) -> bool:
    return not getattr(value, "is_cpu", True)


def on_host(values: Any) -> Any:
    return values.cpu().numpy() if is_tensor(values) else values


@cache
def torch_module() -> Any:
    return import_module("torch")
