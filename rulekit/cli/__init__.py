"""This package is the command line. It handles arguments, progress and the exit status.

The commands are in `commands`, and the work is in `rulekit.workflow`. That is imported only when
a command runs, so that `rulekit --help` does not wait for pandas, numpy or pydantic to load.
"""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from rulekit.cli import commands
from rulekit.cli.messages import (
    EXIT_BAD_INPUT,
    running_flags,
    show_status,
    show_warning,
    with_flags,
)
from rulekit.cli.options import Commands
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.version import __version__

# The analyst's tasks in order, as the README has them.
_COMMANDS_BY_TASK = {
    "Study your loans and your policy": ["rank", "backtest", "mine", "optimize"],
    "Learn a book": ["build", "tune", "splits"],
    "Shape it": ["studio", "cutoffs"],
    "Hand it over and review it": ["simplify", "export", "check", "compare"],
    "Use it": ["score", "explain", "monitor"],
}


class _GroupedByTask(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = Commands()  # type: ignore[assignment]

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for task, names in _COMMANDS_BY_TASK.items():
            summaries = {name: getattr(commands, name).__doc__.splitlines()[0] for name in names}
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), summaries[name]) for name in names])


app = typer.Typer(
    cls=_GroupedByTask,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rulekit {__version__}")
        raise typer.Exit


@app.callback()
def _rulekit(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Learn, explain and hand over credit rule books."""
    command = Commands()[str(context.invoked_subcommand)]
    options = [each for each in command.params if each.opts[0].startswith("--")]
    running_flags.set({each.name: each.opts[0] for each in options})


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A RulekitError is shown as a message, without a traceback."""
    owns_process = arguments is None  # rather than a calling program
    if owns_process:
        _leave_ascii_locale()
        _collect_garbage_less_often()
        # Where lxml is installed openpyxl would use it, and a full disk would be no OSError.
        os.environ.setdefault("OPENPYXL_LXML", "False")
    _redirect_in_utf_8()
    _treat_termination_as_interrupt()
    with warnings.catch_warnings():
        warnings.simplefilter("default", RulekitWarning)
        warnings.showwarning = show_warning
        try:
            app(arguments, prog_name="rulekit")
        except RulekitError as error:
            show_status(f"Error: {with_flags(str(error))}")
            sys.exit(EXIT_BAD_INPUT)
        except OSError as error:  # such as a full disk under standard output or a temporary file
            show_status(
                f"Error: {error.filename or 'Could not finish'}: {error.strerror or error}."
            )
            if owns_process:
                with contextlib.suppress(OSError):
                    sys.stdout.close()  # or Python would try again to write what it holds
            sys.exit(EXIT_BAD_INPUT)


def _leave_ascii_locale() -> None:
    """Start again in UTF-8 mode, since Python cannot change how it decodes names once it runs."""
    if sys.getfilesystemencoding() == "ascii":
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def _redirect_in_utf_8() -> None:
    """Write output that goes to a file or a pipe in UTF-8, like every other file."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            encoding = stream.encoding if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def _collect_garbage_less_often() -> None:
    """Spare the collector from searching the imported libraries again and again, and at exit."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _treat_termination_as_interrupt() -> None:
    """Make a scheduler's stop signal unwind as Ctrl-C does, which removes half-written files."""
    for name in ("SIGTERM", "SIGHUP"):
        stop_signal = getattr(signal, name, None)  # Windows has no SIGHUP
        if stop_signal and signal.getsignal(stop_signal) == signal.SIG_DFL:
            signal.signal(stop_signal, signal.default_int_handler)
