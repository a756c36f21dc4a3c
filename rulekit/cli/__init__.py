"""The command line: arguments, progress and exit status. Commands import their work when run."""

import io
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from rulekit.cli import build, cutoffs, explain, export, rank, review, score, tune
from rulekit.cli.messages import show_warning, tell
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.version import __version__

BAD_INPUT = 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    build.build,
    score.score,
    export.export,
    review.check,
    review.compare,
    explain.explain,
    cutoffs.cutoffs,
    explain.monitor,
    rank.rank,
    tune.tune,
    rank.splits,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rulekit {__version__}")
        raise typer.Exit


@app.callback()
def _rulekit(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn, explain and hand over credit rule books."""


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # A scheduler's stop then unwinds as Ctrl-C does, which removes half-written files.
    for name in ("SIGTERM", "SIGHUP"):
        if (stop := getattr(signal, name, None)) and signal.getsignal(stop) == signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    with warnings.catch_warnings():
        warnings.simplefilter("default", RulekitWarning)
        warnings.showwarning = show_warning
        try:
            app(arguments, prog_name="rulekit")
        except RulekitError as error:
            tell(f"Error: {error}")
            sys.exit(BAD_INPUT)
