"""The tensorflow-datasets builder behind every layout, and the cache that it fills."""

import contextlib
import hashlib
import io
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordReader
from google.protobuf import json_format
from tensorflow_datasets.proto import tf_example_pb2

from gaitjax import full_disk, runtime
from gaitjax.data.catalog import COLOUR, COLOUR_FRAMES, Catalog, Skip, Walk
from gaitjax.data.copies import find_copies
from gaitjax.data.records import Record
from gaitjax.data.workers import prepare_all
from gaitjax.errors import InputError

SPLIT = "walks"
_WALKS_A_SHARD = 1024  # the builder holds one shard in memory, and a reader keeps every shard open
_COLOUR_BYTES_A_SHARD = 2**29
_READS_A_SHARD = 8
_INDEX, _COPIES = "metadata.json", "copies.json"


class _LocalInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Local data has no public description, and looking for one would reach for the network."""

    def read_from_directory(self, dataset_info_dir: Any) -> None:
        """A missing or damaged description leaves the build without a split, and so it is made again."""
        with contextlib.suppress(OSError, ValueError, AssertionError, json_format.ParseError):
            super().read_from_directory(dataset_info_dir)


class GaitWalks(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The usable walks of a catalog, scaled to `size`, in the one split "walks". Protocols divide it by person.

    A build replaces the older ones of the same root, size and `subset`: any JSON value that tells apart
    selections from one folder.

    It is shard-based because a generator-based builder needs TensorFlow once a split passes 1000 MiB.
    """

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, catalog: Catalog, *, size: int, subset: Any = None, data_dir: str | Path | None = None) -> None:
        self.catalog, self.size = catalog, size
        self.colour = catalog.walks[0].storage in COLOUR
        self.pixel_type = np.uint8 if self.colour or catalog.walks[0].storage == "gei" else np.uint32
        self.frame_shape = (size, size, 3) if self.colour else (size, size)
        fitting = _COLOUR_BYTES_A_SHARD // (COLOUR_FRAMES * size * size * 3)
        self._walks_a_shard = min(fitting, _WALKS_A_SHARD) if self.colour else _WALKS_A_SHARD
        # TFDS never looks at the sources again, so whatever decides the records goes into the folder's name.
        settings = _digest([catalog.root, size, subset])
        self.family = f"{catalog.layout}_rgb_{settings}" if self.colour else f"{catalog.layout}_{settings}"
        self.digest = _digest(catalog.walks)
        self._config = tfds.core.BuilderConfig(name=f"{self.family}_{self.digest}", version=self.VERSION)
        super().__init__(data_dir=data_dir or runtime.cache_folder(), config=self._config, file_format="array_record")
        self._builds = Path(self.data_dir).parent.parent

    def get_builder_config(self, name: str, version: Any = None) -> tfds.core.BuilderConfig:
        """The one config that this builder has."""
        return self._config

    def prepare(self) -> "GaitWalks":
        """Build unless built. A second process waits, and the walks that a killed build finished are used."""
        with full_disk.named(self._builds):
            self._builds.mkdir(mode=0o700, parents=True, exist_ok=True)  # silhouettes are biometric data
            with filelock.FileLock(self._builds / f"{self.family}.lock"):
                if not self._open():
                    self._build()
                # The family is the same walks as they were before a file changed. They stay until this build is whole.
                for outdated in set(self._builds.glob(f"{self.family}_*")) - {Path(self.data_dir).parent}:
                    shutil.rmtree(outdated)
                self._finished_walks.unlink(missing_ok=True)
        return self

    def _build(self) -> None:
        folder = Path(self.data_dir)
        for useless in (*self._builds.glob(f"{self.family}_*/incomplete*"), *filter(Path.exists, [folder])):
            shutil.rmtree(useless)
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a download
            self.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        if not self._open():
            raise OSError(f"{folder} was not written whole. See that the disk has room.")

    @property
    def _finished_walks(self) -> Path:
        """Beside the builds, since TFDS gives an unfinished one a new folder each time."""
        return self._builds / f"{self.family}.{self.VERSION}.spool"

    def _open(self) -> bool:
        """Whether the build is whole. Its shards stay open, so that a rebuild elsewhere cannot take them away."""
        try:
            self._index = json.loads(Path(self.data_dir, _INDEX).read_bytes())
            self.info.read_from_directory(self.data_dir)
            split, listed = self.info.splits[SPLIT], len(self._index["walks"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return False
        self._shards = [ArrayRecordReader(str(path), "readahead_buffer_size:0") for path in split.filepaths]
        self._starts = np.cumsum([0, *split.shard_lengths])
        lengths = [shard.num_records() if shard.ok() else None for shard in self._shards]
        return lengths == split.shard_lengths and listed == self._starts[-1]

    @property
    def walks(self) -> list[Walk]:
        """The walk behind each record, with `files` now counting its usable frames."""
        return [self.catalog.walks[at]._replace(files=frames) for at, frames in self._index["walks"]]

    @property
    def places(self) -> np.ndarray:
        """Where each of `walks` stands in the catalog."""
        return np.array([at for at, _ in self._index["walks"]], int)

    @property
    def skipped(self) -> list[Skip]:
        """What preparation left out."""
        return [Skip(*skip) for skip in self._index["skipped"]]

    def copies(self) -> list[list[int]]:
        """Groups of rows of `walks` that show the same recording. The first call reads every record."""
        # The file is no part of the format: it is made from the records whenever it is missing or cut short.
        file = Path(self.data_dir, _COPIES)
        with contextlib.suppress(OSError, ValueError):
            return json.loads(file.read_bytes())
        groups = find_copies(self.records(range(self._starts[-1])))
        with contextlib.suppress(OSError):
            file.write_text(json.dumps(groups), encoding="utf-8")
        return groups

    def records(self, rows: Sequence[int]) -> Iterator[Record]:
        """The records at some rows of `walks`."""
        # TFDS's own data source and decoder take longer than the energy images do.
        shards = np.searchsorted(self._starts, rows, side="right") - 1
        at_once = max(1, self._walks_a_shard // _READS_A_SHARD)
        for shard, group in groupby(zip(shards.tolist(), rows, strict=True), key=itemgetter(0)):
            while places := [int(row - self._starts[shard]) for _, row in islice(group, at_once)]:
                yield from map(self._parsed, self._read(shard, places))

    def _read(self, shard: int, places: list[int]) -> list[bytes]:
        """Damage within a shard shows only when the checksum of its record is compared."""
        try:
            return self._shards[shard].read(places)
        except RuntimeError as error:
            if "Corrupted" in str(error):
                Path(self.data_dir, _INDEX).unlink(missing_ok=True)
            raise InputError(
                f"The prepared data in {self.data_dir} cannot be read ({error}). Run the same command again: "
                "damaged data is prepared afresh."
            ) from None

    def _parsed(self, example: bytes) -> Record:
        fields = tf_example_pb2.Example.FromString(example).features.feature
        pixels = np.frombuffer(fields["pixels"].bytes_list.value[0], self.pixel_type)
        valid = np.frombuffer(fields["valid"].bytes_list.value[0], np.uint32)
        return Record(pixels.reshape(-1, *self.frame_shape), valid, fields["period"].int64_list.value[0])

    def _info(self) -> tfds.core.DatasetInfo:
        tensor = tfds.features.Tensor
        features = {name: tfds.features.Text() for name in ("subject", "sequence", "view")} | {
            # ArrayRecord compresses each record itself.
            "pixels": tensor(shape=(None, *self.frame_shape), dtype=self.pixel_type, encoding="bytes"),
            "valid": tensor(shape=(None,), dtype=np.uint32, encoding="bytes"),
            "period": np.int32,
        }
        packed = "Aligned silhouettes, packed along time: frame t is bit t % 32 of word t // 32."
        return _LocalInfo(
            builder=self,
            description="Whole RGB frames from across each walk." if self.colour else packed,
            features=tfds.features.FeaturesDict(features),
            metadata=tfds.core.MetadataDict(),
        )

    def _shard_iterators_per_split(self, dl_manager: Any) -> dict[str, list[Callable[[], Iterator]]]:
        walks, index = self.catalog.walks, self.info.metadata
        index.update(walks=[], skipped=[])
        prepared = enumerate(prepare_all(walks, self.size, self._finished_walks))

        def next_shard() -> Iterator[tuple[int, dict[str, Any]]]:
            for at, (record, skipped) in islice(prepared, self._walks_a_shard):
                index["skipped"] += skipped
                if record:
                    index["walks"].append((at, record.frames))
                    names = {key: getattr(walks[at], key).encode(errors="replace") for key in Walk._fields[:3]}
                    yield at, names | record._asdict()

        return {SPLIT: [next_shard] * (len(walks) // self._walks_a_shard + 1)}


def _digest(value: Any) -> str:
    return hashlib.blake2b(json.dumps(value).encode(), digest_size=8).hexdigest()
