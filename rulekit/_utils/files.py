"""Files written whole or not at all."""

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
    """A scratch file that takes the place of `path` only if the block succeeds."""
    path = Path(path)
    scratch = path.parent / f".rulekit-{uuid.uuid4().hex[:12]}"
    try:
        if path.is_dir():
            raise RulekitError(f"{path}: this is a folder, so no file can be written in its place.")
        if path.parent.is_file():
            raise RulekitError(f"{path.parent}: this is a file, not a folder to write in.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            # Fails now, before anything is replaced, if the file is read-only or open in Excel.
            path.open("ab").close()
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise file_error(path, "write", error) from error
    finally:
        with contextlib.suppress(OSError):
            scratch.unlink()


@contextlib.contextmanager
def whole_output(path: Path | None) -> Iterator[IO[bytes]]:
    """A file to write, which reaches `path` or standard output only if the block succeeds."""
    if path:
        with replacing(path) as scratch, scratch.open("wb") as file:
            yield file
        return
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.flush()


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write all of the files before replacing any, so that a failure leaves the old set."""
    with contextlib.ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(replacing(path)).write_bytes(content)
