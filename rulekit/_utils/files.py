"""This module compares files, and replaces them so that a failure leaves none half-written."""

import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from rulekit.errors import RulekitError, file_error


def real_path(path: Path) -> Path:
    """Follow links, and resolve "new/../a.csv", which leads nowhere until its folder is made."""
    return Path(os.path.realpath(path))


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure of the file system into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise file_error(path, "write", error) from error


@contextlib.contextmanager
def temporary_beside(path: Path) -> Iterator[Path]:
    """Yield an empty file that can be renamed to `path`, and remove it if it has not been.

    It has the mode of any file at `path`. If `path` is a link, it lies beside the link's target.
    """
    file = real_path(path)
    temporary = file.parent / f".rulekit-{uuid.uuid4().hex[:12]}"
    try:
        with writing(path):
            if file.exists() and not file.is_file():
                kind = "a folder" if file.is_dir() else "a device or a pipe"
                raise RulekitError(f"{path}: this is {kind}, so no file can take its place.")
            if file.parent.is_file():
                raise RulekitError(f"{path.parent}: this is a file, not a folder to write in.")
            file.parent.mkdir(parents=True, exist_ok=True)
            temporary.touch()
            if file.exists():
                # Fails now, before anything is replaced, if the file is read-only or open in Excel.
                file.open("ab").close()
                shutil.copymode(file, temporary)
        yield temporary
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


@contextlib.contextmanager
def whole_stdout() -> Iterator[IO[bytes]]:
    """Yield a binary file whose content goes to standard output only if the block succeeds."""
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()


def same_file(first: Path, second: Path) -> bool:
    """Tell whether two paths lead to one existing file or folder, by any links or spelling.

    They are resolved first, because writing to "new/../a.csv" would make the folder "new".
    """
    try:
        return real_path(first.expanduser()).samefile(real_path(second.expanduser()))
    except (OSError, RuntimeError):  # the latter is for "~name" where there is no such user
        return False


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
