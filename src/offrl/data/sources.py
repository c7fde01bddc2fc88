"""Turn what the user typed into the files and Minari datasets that it means."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, runtime_checkable

from offrl.data.wording import numbers_by_value
from offrl.errors import InputError
from offrl.extras import missing_extra

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".pq", ".xlsx", ".xlsm", ".jsonl", ".ndjson", ".json")
SUFFIXES = (".h5", ".hdf5", ".hdf", ".npz", *TABLE_SUFFIXES)
TEXT_SUFFIXES = (".txt", ".tab", ".dat")  # Tables if they have separators. In a folder they may be notes.
COMPRESSIONS = (".gz", ".bz2", ".zst")
COMPRESSIBLE = (".csv", ".tsv", ".jsonl", ".ndjson")
MINARI_ID = re.compile(r"(?:\w[-\w]*/)*\w[-\w]*-v\d+")


@runtime_checkable
class Frame(Protocol):
    """A data frame of pandas or polars, or an Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Extent(NamedTuple):
    """What a file can be divided into."""

    units: int
    in_rows: bool  # Or else in episodes.


@dataclass(frozen=True)
class Stretch:
    """The units of a file from `start` up to `stop`."""

    path: Path
    start: int
    stop: int

    def __str__(self) -> str:
        return f"{self.path} (from {self.start:,} to {self.stop:,})"


def path_of(source: Any) -> Any:
    return source.path if isinstance(source, Stretch) else source


def span_of(source: Any) -> slice:
    """The units to read."""
    return slice(source.start, source.stop) if isinstance(source, Stretch) else slice(0, None)


def find(data: Any) -> list[Any]:
    """Absolute paths in reading order, with a Minari dataset as its `data` folder. Others pass through."""
    found: list[Path | Mapping[str, Any] | Frame] = []
    for item in data if isinstance(data, list | tuple) else [data]:
        if isinstance(item, Mapping | Frame):
            found.append(item)
        elif isinstance(item, str | os.PathLike) and os.fspath(item):
            try:
                found += [path.resolve() for path in _expand(os.fspath(item))]
            except OSError as error:
                raise InputError(f"{item} cannot be opened: {error}. Check the path.") from error
        else:
            raise InputError(
                f"Cannot load {item!r:.60}. Give a path, a glob, a Minari id, a data frame or a mapping of "
                "arrays."
            )
    if not found:
        raise InputError("No data was given. Give a path, a glob, a Minari id or a mapping of arrays.")
    return found


def suffix_of(path: Path) -> str:
    """In lower case. That of log.csv.gz is .csv."""
    inner = Path(path.stem).suffix.lower()
    return inner if path.suffix in COMPRESSIONS and inner in COMPRESSIBLE else path.suffix.lower()


def _expand(text: str) -> list[Path]:
    pattern = os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises on a name like "~old.npz")
    if Path(pattern).exists():
        return _contents(Path(pattern))
    # Brackets are first taken as part of a name, as in "zone [C]".
    folder = next(parent for parent in Path(pattern).parents if parent.exists())
    within = Path(glob.escape(str(folder))) / Path(pattern).relative_to(folder)
    for reading in (pattern.replace("[", "[[]"), str(within)):
        if matches := glob.glob(reading, recursive=True):  # noqa: PTH207 (Path.glob refuses absolute patterns)
            paths = (path for match in _in_order(map(Path, matches)) for path in _contents(match))
            return list(dict.fromkeys(paths))
    if MINARI_ID.fullmatch(text):
        return _contents(_minari_dataset(text))
    raise InputError(f"{text} does not exist, and matches no files. Check the path.")


def _contents(path: Path) -> list[Path]:
    if not path.is_dir():
        in_minari = path.name in ("main_data.hdf5", "metadata.json") and _is_minari(path.parent)
        return [path.parent if in_minari else path]
    if not (files := _logs_in(path)):
        raise InputError(
            f"{path} holds no {', '.join(SUFFIXES)} files, nor a Minari dataset's episodes beside their "
            "metadata.json. Name the dataset's own folder, or its files."
        )
    return _in_order(files)


def _logs_in(folder: Path) -> list[Path]:
    """The folder's own logs, or else those of the folders inside it."""
    for dataset in (folder / "data", folder):
        if _is_minari(dataset):
            return [dataset]
    if (folder / "meta" / "info.json").is_file() and (folder / "data").is_dir():  # LeRobot's layout.
        return _logs_in(folder / "data")
    if (folder / "_delta_log").is_dir():
        raise InputError(
            f"{folder} is a Delta table, whose files hold deleted rows too. Export it as Parquet."
        )
    entries = [entry for entry in folder.iterdir() if entry.name[0] not in ".~"]
    folders = [entry for entry in entries if entry.is_dir()]
    # A table that was unpacked beside its archive is read once.
    files = [
        entry
        for entry in entries
        if suffix_of(entry) in SUFFIXES
        and not entry.is_dir()
        and not (entry.suffix in COMPRESSIONS and entry.with_suffix("").exists())
    ]

    def undescribed(paths: list[Path]) -> list[Path]:
        """Beside other logs, a .json file describes them."""
        return [path for path in paths if path.suffix.lower() != ".json"]

    if undescribed(files):
        return undescribed(files)
    nested = [
        log for each in folders if each.name[0] != "_" and not each.is_symlink() for log in _logs_in(each)
    ]
    return undescribed(nested) or files or nested


def _is_minari(folder: Path) -> bool:
    has_episodes = (folder / "main_data.hdf5").exists() or (folder / "0").is_dir()
    return has_episodes and (folder / "metadata.json").is_file()


def _in_order(paths: Iterable[Path]) -> list[Path]:
    return sorted(paths, key=lambda path: (numbers_by_value(str(path)), path))


def minari_root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))


def _minari_dataset(dataset_id: str) -> Path:
    root = minari_root()
    if (root / dataset_id).exists():
        return root / dataset_id
    missing = f"{dataset_id} is neither a path nor a Minari dataset in {root}"
    # Published ids have a namespace. A name that starts with a local folder is a mistyped path.
    namespace, slash, _ = dataset_id.partition("/")
    if not slash or Path(namespace).exists():
        raise InputError(f"{missing}. Check the name, or fetch a published dataset with `minari download`.")
    try:
        import minari

        minari.download_dataset(dataset_id)
    except ImportError as error:
        raise missing_extra(f"{missing}. Downloading it", "minari") from error
    except Exception as error:  # Each of Minari's hosts has its own errors.
        raise InputError(
            f"{missing}, and the download failed: {error}. Check the id and the network."
        ) from error
    return root / dataset_id
