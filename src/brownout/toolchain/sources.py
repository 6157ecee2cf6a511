"""A translation unit as text: what it includes, and what it says apart from its comments."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"]+)"', re.MULTILINE)
_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_COMMENT = re.compile(rf"({_LITERAL})|/\*.*?\*/|//[^\n]*", re.DOTALL)
_TOKEN = re.compile(rf"{_LITERAL}|#\s*define\s+\w+\(|\w+|([-+&|<>])\1|\S")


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
    code = _COMMENT.sub(lambda match: match[1] or " ", text.replace("\\\n", ""))
    tokens = []
    for line in code.splitlines():
        tokens += [match[0] for match in _TOKEN.finditer(line)]
        if line.lstrip().startswith("#"):
            tokens.append("\n")
    return " ".join(tokens)
