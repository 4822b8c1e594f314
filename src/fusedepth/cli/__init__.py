"""The command line. Commands import their work when they run, which keeps `--help` quick."""

import sys
import warnings
from contextlib import closing
from typing import Annotated

import typer

from fusedepth.cli import calibrate, check, demo, evaluate, export, predict, ros, train
from fusedepth.cli.memory import collect_garbage_seldom, reuse_freed_memory
from fusedepth.errors import UserError
from fusedepth.progress import Progress, ProgressBar, reporting_to

app = typer.Typer(
    help="Teach one camera to see depth in metres, from your own footage and no labels.",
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
app.command(context_settings=ros.PASS_ON)(ros.ros)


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
    # `check_size` has the stricter limit and the better message.
    warnings.filterwarnings("ignore", "Image size .* exceeds limit")
    try:
        with closing(ProgressBar()) as bar, reporting_to(bar):
            app(arguments, prog_name="fusedepth")
    except (UserError, OSError) as error:
        bar(Progress(f"Error: {error.for_commands if isinstance(error, UserError) else error}"))
        sys.exit(1)
    except ModuleNotFoundError as error:  # the small install has only what an ONNX model needs
        sys.exit(f"Error: this needs {error.name}. Give an ONNX model or, in fusedepth's folder, run: pip install .")
