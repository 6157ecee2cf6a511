"""The `brownout` command. Each public module here is one subcommand, and imports late."""

import atexit
import gc
import importlib
import pkgutil
import sys
from typing import Annotated

import typer

from brownout.errors import BrownoutError


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("brownout", version("brownout"))
        raise typer.Exit


def _common(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


def _app() -> typer.Typer:
    app = typer.Typer(
        help="Measure, predict and build neural networks that live on harvested energy.",
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_common)
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            app.command(module.name)(importlib.import_module(f"{__name__}.{module.name}").command)
    return app


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:
        # Collections during the imports and at exit would cost each command about 0.1 s.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    try:
        _app()(arguments, prog_name="brownout")
    except (BrownoutError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
