"""Files that appear whole or not at all, and never over the input."""

import itertools
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb


def unused_path(stem: str, suffix: str) -> Path:
    """``STEM.clustered.SUFFIX`` in the working folder, numbered if that name is taken."""
    tags = (f"-{n}" if n > 1 else "" for n in itertools.count(1))
    paths = (Path(f"{stem}.clustered{tag}{suffix}") for tag in tags)
    return next(path for path in paths if not os.path.lexists(path))


def check_destination(path: Path, inputs: Sequence[Path], suffixes: Sequence[str] = ()) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    if path.exists():
        if any(path.samefile(source) for source in inputs):
            raise ValueError(f"{path} is the input, which is never overwritten. Give another name.")
        if not path.is_file():
            raise ValueError(f"{path} exists and is not a plain file. Give another name.")
    if suffixes and path.suffix.lower() not in suffixes:
        raise ValueError(f"The name {path} must end in one of {', '.join(suffixes)}.")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"Cannot write {path}: the folder {folder} does not exist.")
    if not os.access(folder, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"Cannot write {path}: permission denied. Give another place.")


@contextmanager
def naming(failure: str) -> Iterator[None]:
    """Say what could not be written: the system's message names a scratch file, or nothing."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # not the system's, or named already
            raise
        raise OSError(f"{failure}: {error.strerror}.") from None
    except duckdb.IOException as error:
        raise OSError(f"{failure}: {str(error).rpartition(': ')[2]}.") from None


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """A hidden folder, by default in the temporary one, that is removed whatever happens."""
    folder = Path(tempfile.mkdtemp(prefix=".gpuclust-", dir=parent))
    try:
        yield folder
    finally:
        # After an interrupt other threads may still add files, but not under the new name.
        with suppress(OSError):
            folder = folder.rename(folder.with_suffix(".old"))
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch path for a file or a folder, moved to ``path`` if the block ends well."""
    target = path.resolve()
    with naming(f"Cannot write {path}"), scratch_folder(target.parent) as folder:
        scratch = folder / path.name
        yield scratch
        if scratch.is_file():
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())  # a network disk may report only now that it is full
        if target.exists():
            shutil.copymode(target, scratch)
        os.replace(scratch, target)
