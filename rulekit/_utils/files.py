"""This module writes files atomically, so that a failure never leaves a half-written one."""

import contextlib
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from rulekit.errors import RulekitError, file_error


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path to write to. It replaces `path` only if the block succeeds."""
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
def whole_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Yield a binary file whose content is delivered only if the block succeeds.

    The content goes to `path`, or to standard output if `path` is None.
    """
    if path:
        with replacing(path) as temporary, temporary.open("wb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.flush()


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write all of the files before replacing any, so that a failure leaves the old set."""
    with contextlib.ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(replacing(path)).write_bytes(content)
