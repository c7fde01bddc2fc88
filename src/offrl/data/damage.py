"""Turn whatever goes wrong in reading a file into an `InputError` that names it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from offrl.data.memory import TooLargeError
from offrl.errors import InputError


@contextmanager
def reporting_damage(source: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (PermissionError, BlockingIOError) as error:
        raise InputError(
            f"{source} cannot be opened: {error}. Check its permissions, and close whatever writes it."
        ) from error
    except MemoryError as error:
        raise TooLargeError(f"{source} does not fit in the free memory. Free some, or load less.") from error
    except Exception as error:  # On damaged bytes, the decoders raise errors of almost every type.
        raise InputError(
            f"{source} is damaged or cut short ({type(error).__name__}: {error!s:.200}). "
            "Copy or write it again."
        ) from error


def require_content(path: Path) -> None:
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{path} is empty, or is not a regular file. Copy or write it again.")
    if path.stat().st_size < 1024 and path.read_bytes().startswith(b"version https://git-lfs."):
        raise InputError(f"{path} is a Git LFS pointer, and not the data. Fetch that with `git lfs pull`.")
