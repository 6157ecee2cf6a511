"""Where brownout's own files are, and the two rules for users' files: bounded in, atomic out."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from brownout.errors import InputError
from brownout.units import format_quantity

StrPath = str | os.PathLike[str]

_PACKAGE = Path(__file__).resolve().parent


def bundled(folder: str) -> Path:
    """Return `firmware` or `hil`: the checkout's own folder, or else the wheel's copy."""
    if _PACKAGE.parent.name == "src" and (checkout := _PACKAGE.parents[1] / folder).is_dir():
        return checkout
    return _PACKAGE / "_bundled" / folder


def checked_input(path: StrPath, kind: str, limit_bytes: int) -> Path:
    """Refuse a user's file that is missing or larger than `limit_bytes`, before it is read."""
    file = Path(path)
    if not file.is_file():
        reason = "is not a file" if file.exists() else "does not exist"
        raise InputError(f"the {kind} {file} {reason}.")
    if (size := file.stat().st_size) > limit_bytes:
        raise InputError(
            f"the {kind} {file} has {format_quantity(size, 'B')}; "
            f"the limit is {format_quantity(limit_bytes, 'B')}."
        )
    return file


@contextmanager
def atomic_output(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once the block has finished without error."""
    final = Path(path)
    final.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=final.parent, prefix=".writing-") as folder:
        draft = Path(folder, final.name)
        yield draft
        draft.replace(final)
