"""The command line. Commands import their work when they run, which keeps `--help` quick."""

import sys
from typing import Annotated

import typer

from fusedepth.cli import calibrate, check, demo, evaluate, export, predict, train
from fusedepth.memory import collect_garbage_seldom, reuse_freed_memory

app = typer.Typer(
    help="Teach one camera to see depth in metres, from stereo footage and no labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    calibrate.calibrate,
    check.check,
    train.train,
    predict.predict,
    evaluate.evaluate,
    export.export,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("fusedepth"))
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    reuse_freed_memory()
    collect_garbage_seldom()
    try:
        app(arguments, prog_name="fusedepth")
    except Exception as error:
        from fusedepth.errors import UserError

        if not isinstance(error, UserError | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
