"""The command line. Commands import their work when they run, which keeps `--help` quick."""

import sys

import typer

from fusedepth.cli import check, evaluate, train

app = typer.Typer(
    help="Teach one camera to see depth in metres, from stereo footage and no labels.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (check.check, train.train, evaluate.evaluate):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="fusedepth")
    except Exception as error:
        from fusedepth.errors import UserError

        if not isinstance(error, UserError | OSError):
            raise
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(1)
