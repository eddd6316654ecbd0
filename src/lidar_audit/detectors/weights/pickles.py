"""The content of a file from `torch.save`, read without running any code in it.

PyTorch's safe loader refuses the unzipped format that OpenPCDet writes, and the logs and configs
that toolkits keep beside their weights.
"""

import io
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from functools import cache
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
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}


def read_pickled(path: Path) -> Any:
    """Tensors and plain containers. Any other object becomes a dictionary, mostly an empty one."""
    if not zipfile.is_zipfile(path):
        with path.open("rb") as file:
            return _read_unzipped(file)
    with zipfile.ZipFile(path) as archive:
        top = archive.namelist()[0].partition("/")[0]
        reader = _Unpickler(io.BytesIO(archive.read(f"{top}/data.pkl")))
        return reader.filled(reader.load(), lambda key: archive.read(f"{top}/data/{key}"))


class _Inert(dict[Any, Any]):
    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: object) -> None: ...

    def _ignore(self, *_: object) -> None: ...

    __setstate__ = append = extend = add = _ignore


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

    def filled(self, content: Any, read: Callable[[str], bytes]) -> Any:
        """With tensors in the place of its views."""

        @cache
        def storage(key: str) -> torch.Tensor:
            values, dtype = bytearray(read(key)), self.dtypes[key]
            return torch.frombuffer(values, dtype=dtype) if values else torch.empty(0, dtype=dtype)

        def fill(value: Any) -> Any:
            if isinstance(value, _View):  # as_strided refuses a view that leaves its storage.
                return storage(value.storage).as_strided(value.shape, value.stride, value.offset)
            return {k: fill(v) for k, v in value.items()} if isinstance(value, dict) else value

        return fill(content)


def _read_unzipped(file: BinaryIO) -> Any:
    """It is three pickles of header, the content, the storages' keys, and each one's values."""
    readers = [_Unpickler(file) for _ in range(5)]
    *_, content, keys = (reader.load() for reader in readers)
    rest, storages, end = file.read(), {}, 0
    for key in keys:
        count = int.from_bytes(rest[end : end + 8], "little")
        start, end = end + 8, end + 8 + count * readers[3].dtypes[key].itemsize
        storages[key] = rest[start:end]
    return readers[3].filled(content, storages.__getitem__)
