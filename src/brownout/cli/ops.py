"""`brownout ops`."""

from typing import Annotated

import typer

from brownout.cli._output import print_json, print_table


def command(
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """List the ONNX operators that can be imported."""
    from brownout.graph import supported_operators

    rows = supported_operators()
    if as_json:
        print_json({"operators": [{"op": op, "layer": k, "limits": text} for op, k, text in rows]})
        return
    title = "Each runs in int8 and float32, and learns. Any operator on constants alone is folded."
    print_table(("ONNX operator", "Layer", "Limits"), rows, title)
