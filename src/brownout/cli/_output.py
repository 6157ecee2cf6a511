"""Results on standard output; progress and warnings on standard error."""

import json
import sys
from collections.abc import Iterable, Sequence


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print cells as plain text, whatever markup or control characters they hold."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def text(cell: object) -> Text:
        return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(cell)))

    table = Table(box=box.SIMPLE_HEAD)
    for name in header:
        table.add_column(text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    console = Console(width=None if sys.stdout.isatty() else 200)
    if title:
        console.print(text(title))
    console.print(table)


def note(message: str) -> None:
    print(message, file=sys.stderr)
