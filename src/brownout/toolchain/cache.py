"""Built files, kept under the hash of everything that went into them."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from brownout.files import atomic_output


def cache_folder() -> Path:
    """Return `$BROWNOUT_CACHE`, or else the user's cache folder. It is safe to delete."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("BROWNOUT_CACHE") or user_cache_path("brownout")).resolve()


def digest(parts: Iterable[str | bytes]) -> str:
    """Hash a sequence so that moving text from one part to the next changes the result."""
    state = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        state.update(len(data).to_bytes(8, "little") + data)
    return state.hexdigest()[:24]


def cached_file(name: str, key: Iterable[str | bytes], make: Callable[[Path], object]) -> Path:
    """Return the file `name` for `key`. If it is missing, one process calls `make(path)`.

    `make` may leave scratch files beside `path`.
    """
    final = cache_folder() / "built" / digest(key) / name
    if not final.exists():
        from filelock import FileLock

        final.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(final.parent / ".lock"):
            if not final.exists():
                with atomic_output(final) as draft:
                    make(draft)
    return final
