"""The content of a file from `torch.save`, read without running any code in it."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import torch

_STORAGES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def read_pickled(path: Path) -> Any:
    """Tensors and plain containers. Any other object becomes an inert stand-in."""
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            return _read_unzipped(file)
    extras = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Inert, name) for name in extras]):
        return torch.load(path, map_location="cpu", weights_only=True)


class _Inert:
    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


class _View(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _View(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch", _ if name in _STORAGES:
                return name
        return _Inert

    def persistent_load(self, identity: Any) -> str:
        _, kind, key, *_ = identity
        self.dtypes[key] = _STORAGES[kind]
        return key


def _read_unzipped(file: BinaryIO) -> Any:
    """The older format, which OpenPCDet writes, and which PyTorch loads only by running it.

    It is three pickles of header, the content, the storages' keys, and each storage's values.
    """
    readers = [_Unpickler(file) for _ in range(5)]
    *_, content, keys = (reader.load() for reader in readers)
    rest, storages = bytearray(file.read()), {}
    end = 0
    for key in keys:
        dtype, count = readers[3].dtypes[key], int.from_bytes(rest[end : end + 8], "little")
        start, end = end + 8, end + 8 + count * dtype.itemsize
        values = torch.frombuffer(rest[start:end], dtype=dtype) if count else torch.empty(0)
        storages[key] = values.to(dtype)

    def filled(value: Any) -> Any:
        if isinstance(value, _View):  # as_strided refuses a view that leaves its storage.
            return storages[value.storage].as_strided(value.shape, value.stride, value.offset)
        return {k: filled(v) for k, v in value.items()} if isinstance(value, dict) else value

    return filled(content)
