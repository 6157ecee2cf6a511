"""A translation unit as text: what it includes, and what it says apart from its comments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"]+)"', re.MULTILINE)
_TOKEN = re.compile(
    r"""(/\*.*?\*/|//[^\n]*|\\\n)|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|\S)""", re.DOTALL
)


@dataclass(frozen=True)
class Source:
    """Generated C or assembly. The suffix of `name` tells which."""

    name: str
    text: str


def gather(
    source: Path | Source, include_dirs: Sequence[Path], headers: Mapping[str, str]
) -> list[Source]:
    """Return the source, then every header that it reaches through `#include "..."`.

    Conditional includes all count. One that is not found is left for the compiler to report.
    """
    if isinstance(source, Path):
        pending = [(Source(source.name, source.read_text("utf-8")), [source.parent])]
    else:
        pending = [(source, [])]
    found: list[Source] = []
    while pending:
        unit, own_folder = pending.pop(0)
        if unit in found:
            continue
        found.append(unit)
        for name in _INCLUDE.findall(unit.text):
            if name in headers:
                pending.append((Source(name, headers[name]), []))
                continue
            for folder in (*own_folder, *include_dirs):
                if (file := folder / name).is_file():
                    pending.append((Source(name, file.read_text("utf-8")), [file.parent]))
                    break
    return found


def without_comments(text: str) -> str:
    """Return the tokens of C text, so that comments and layout make no difference."""
    return " ".join(token for _, token in _TOKEN.findall(text) if token)
