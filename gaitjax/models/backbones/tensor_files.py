"""Reading a state dict from safetensors or from PyTorch's own files, without PyTorch and without running code."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import safetensors.numpy

from gaitjax.errors import InputError

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}


class _Tensor(NamedTuple):
    """Where a tensor lies in its storage, counted in values."""

    key: str
    dtype: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.dtypes: dict[str, str] = {}

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case (("torch" | "torch.cuda"), _) if name in _STORAGES:
                return _STORAGES[name]
            case "torch._utils", ("_rebuild_tensor" | "_rebuild_tensor_v2"):
                return lambda storage, *layout: _Tensor(*storage, *layout[:3])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
        raise pickle.UnpicklingError(f"it names {module}.{name}")

    def persistent_load(self, identity: Any) -> tuple[str, str]:
        _, dtype, key, _, _, *view = identity
        if dtype not in _STORAGES.values() or any(view):
            raise pickle.UnpicklingError("it has a kind of storage that is not supported")
        self.dtypes[key] = dtype
        return key, dtype


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """The named arrays in a .safetensors file, or in either form that `torch.save` writes."""
    if not path.is_file():
        raise InputError("there is no such file")
    try:
        if path.suffix == ".safetensors":
            return safetensors.numpy.load_file(path)
        with path.open("rb") as file:
            zipped = file.read(4) == b"PK\x03\x04"
            file.seek(0)
            return _read_zip(file) if zipped else _read_legacy(file)
    except Exception as error:  # a damaged pickle can raise almost anything
        raise InputError(f"it is not a state dict in a .safetensors or .pth file ({error})") from None


def _read_zip(file: IO[bytes]) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > 4 * file.seek(0, 2):
            raise ValueError("it unpacks to far more than its own size")
        folder = archive.namelist()[0].partition("/")[0]
        with archive.open(f"{folder}/data.pkl") as member:
            unpickler = _Unpickler(member)
            tensors = unpickler.load()
        return _arrays(tensors, {key: archive.read(f"{folder}/data/{key}") for key in unpickler.dtypes})


def _read_legacy(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Three pickles of preamble, the tensors, the order of their storages, and then each storage after its length."""
    magic, _, _ = (_Unpickler(file).load() for _ in range(3))
    if magic != _LEGACY_MAGIC:
        raise ValueError("it does not start as PyTorch's files do")
    unpickler, storages = _Unpickler(file), {}
    tensors = unpickler.load()
    for key in _Unpickler(file).load():
        storages[key] = file.read(int.from_bytes(file.read(8), "little") * np.dtype(unpickler.dtypes[key]).itemsize)
    return _arrays(tensors, storages)


def _arrays(tensors: Any, storages: dict[str, bytes]) -> dict[str, np.ndarray]:
    if not isinstance(tensors, dict) or not all(isinstance(tensor, _Tensor) for tensor in tensors.values()):
        raise ValueError("it holds more than tensors")
    arrays = {}
    for name, (key, dtype, offset, shape, strides) in tensors.items():
        size = np.dtype(dtype).itemsize
        if not storages[key]:  # NumPy checks a view against the bounds of any buffer but an empty one
            raise ValueError(f"{name} has no values")
        arrays[str(name)] = np.ndarray(shape, dtype, storages[key], offset * size, [step * size for step in strides])
    return arrays
