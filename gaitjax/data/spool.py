"""Prepared walks in a file, where they wait for their turn and outlive a killed process."""

import hashlib
import io
import json
import struct
import zlib
from typing import IO

import numpy as np

from gaitjax.data.catalog import Reason, Skip, Walk
from gaitjax.data.records import Record

type Prepared = tuple[Record | None, list[Skip]]

_HEADER = struct.Struct("<16sQI")  # the walk's key, the length of what follows, and a checksum of both
_MAY_PASS = (Reason.unreadable_walk.name, Reason.unreadable_frame.name)  # as when a network drive drops


class Spool:
    """It only ever appends, so a kill can tear the last entry alone. That is cut off when the file is opened."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._places = file, {}
        end, whole = file.seek(0, io.SEEK_END), file.seek(0)
        while whole + _HEADER.size <= end:
            key, length, checksum = _HEADER.unpack(file.read(_HEADER.size))
            if not 0 < length <= end - file.tell() or zlib.crc32(key + file.read(length)) != checksum:
                break
            self._places[key], whole = (whole + _HEADER.size, length), file.tell()
        file.truncate(whole)

    def __contains__(self, walk: Walk) -> bool:
        return _key(walk) in self._places

    def __setitem__(self, walk: Walk, prepared: Prepared) -> None:
        record, skipped = prepared
        plain = io.BytesIO()
        plain.write(json.dumps([record.period if record else None, skipped]).encode() + b"\n")
        for array in record[:2] if record else ():
            np.save(plain, array)
        key, entry = _key(walk), zlib.compress(plain.getvalue(), 1)
        self._places[key] = self._file.seek(0, io.SEEK_END) + _HEADER.size, len(entry)
        if any(skip.reason in _MAY_PASS for skip in skipped):
            key = bytes(len(key))  # so that no later process finds it
        self._file.write(_HEADER.pack(key, len(entry), zlib.crc32(key + entry)) + entry)
        self._file.flush()

    def __getitem__(self, walk: Walk) -> Prepared:
        start, length = self._places[_key(walk)]
        self._file.seek(start)
        plain = io.BytesIO(zlib.decompress(self._file.read(length)))
        period, skipped = json.loads(plain.readline())
        record = None if period is None else Record(np.load(plain), np.load(plain), period)
        return record, [Skip(*skip) for skip in skipped]


def _key(walk: Walk) -> bytes:
    """It changes with the walk's stamp, so what was made of files that have changed since is not found."""
    return hashlib.blake2b(json.dumps(walk).encode(), digest_size=16).digest()
