"""Reading OpenGait's pickled arrays without running anything that the file names, NumPy included."""

import math
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from gaitjax.data import tree
from gaitjax.errors import InputError

_LARGEST_BYTES = 1 << 30
_TYPES = ("u1", "b1", "u2", "i4", "i8", "f2", "f4", "f8")


class _Call:
    """Stands in for every object that NumPy's pickles build, and only remembers what it was given."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments, self.state = arguments, None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype"):
            return _Call
        if (module, name) == ("_codecs", "encode"):  # how protocol 2 spells bytes
            return lambda text, _: text.encode("latin-1")
        raise pickle.UnpicklingError(f"it names {module}.{name}")


def read_walk(folder: str) -> np.ndarray:
    """The numeric (time, height, width) array in a folder's one pickle."""
    try:
        path, *others = (entry.path for entry in tree.files_in(folder, tree.PICKLE_SUFFIX))
        if others:
            raise ValueError(f"the folder holds {len(others) + 1} pickles")
        if Path(path).stat().st_size > _LARGEST_BYTES:
            raise ValueError("it is over 1 GB")
        with Path(path).open("rb") as file:
            array = _Unpickler(file).load()
        if array.state:
            _, shape, dtype, fortran, buffer = array.state
        else:
            buffer, dtype, shape, order = array.arguments
            fortran = order == "F"
        if dtype.arguments[0] not in _TYPES or len(shape) != 3:
            raise ValueError(f"it holds {dtype.arguments[0]} values of shape {shape}")
        values = np.frombuffer(buffer, dtype.state[1] + dtype.arguments[0], math.prod(shape))
        return values.reshape(shape, order="F" if fortran else "C")
    except Exception as error:  # a damaged pickle can raise almost anything
        raise InputError(f"not a pickle of one (time, height, width) array: {error}") from None
