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


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only if the block succeeds.

    This is for `rulekit.io.output.guard` alone, which first decides whether `path` may be replaced.
    """
    path = Path(path)
    temporary = path.parent / f".rulekit-{uuid.uuid4().hex[:12]}"
    try:
        if path.is_dir():
            raise RulekitError(f"{path}: this is a folder, so no file can be written in its place.")
        if path.parent.is_file():
            raise RulekitError(f"{path.parent}: this is a file, not a folder to write in.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            # Fails now, before anything is replaced, if the file is read-only or open in Excel.
            path.open("ab").close()
        yield temporary
        temporary.replace(path)
    except OSError as error:
        raise file_error(path, "write", error) from error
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
        paths = [Path(os.path.realpath(path.expanduser())) for path in (first, second)]
        return paths[0].samefile(paths[1])
    except (OSError, RuntimeError):  # the latter is for "~name" where there is no such user
        return False


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
