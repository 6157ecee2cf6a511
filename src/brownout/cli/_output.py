"""Results on standard output; progress and warnings on standard error."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext

_QUANTITY = re.compile(r"([-+]?\d[\d.,e+-]* ?[^\s\d]{0,5})?|-")
_WIDTH_IN_A_FILE = 200


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print cells as plain text, whatever markup or control characters they hold.

    Columns of quantities are set flush right. With an empty `header` the rows stand alone.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[_printable(cell) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=bool(header))
    for at, name in enumerate(header):
        numbers = all(_QUANTITY.fullmatch(row[at]) for row in cells if at < len(row))
        table.add_column(
            Text(_printable(name)), overflow="fold", justify="right" if numbers else "left"
        )
    for row in cells:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_IN_A_FILE)
    with console.capture() as drawn:
        console.print(table)
    if title:
        print(_printable(title), end="\n\n")
    print(*map(str.rstrip, drawn.get().splitlines()), "", sep="\n")


def note(message: str) -> None:
    print(message, file=sys.stderr)


def working(message: str) -> AbstractContextManager[object]:
    """Show on a terminal that long work goes on."""
    if not sys.stderr.isatty():
        return nullcontext()
    from rich.console import Console
    from rich.text import Text

    return Console(stderr=True).status(Text(_printable(message)))


def _printable(cell: object) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell))
