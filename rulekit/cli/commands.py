"""Each command calls its job in `rulekit.workflow`, and prints the result.

A command's docstring is its --help text. Heavy libraries are imported only when a command runs.
"""

import contextlib
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer

from rulekit import workflow
from rulekit._utils.language import _, use_language
from rulekit._utils.progress import showing
from rulekit.cli.messages import (
    EXIT_PROBLEMS_FOUND,
    show,
    show_blocks,
    show_page,
    show_result,
    show_status,
    show_warning,
)
from rulekit.cli.options import Flag, command
from rulekit.errors import RulekitError
from rulekit.settings import (
    COLUMN_SETTINGS,
    CUTOFF_SETTINGS,
    MONEY,
    REPORT,
    SETTINGS,
    SETTINGS_OF_JOBS,
)

_FORMATS = "CSV, Excel, Parquet (file or folder), SAS, Stata, SPSS or ARFF"
Book = Annotated[
    Path, typer.Argument(metavar="BOOK", help="A book.json, or a workbook, edited or not.")
]
Data = Annotated[Path, typer.Argument(metavar="DATA", help=f"{_FORMATS}.")]
Loans = Annotated[Path | None, typer.Argument(metavar="DATA", help=f"Past loans: {_FORMATS}.")]

_FORCE = Flag("", "Replace files that a person has made or changed.")
_CONFIG = Flag("FILE", "A TOML file of settings, such as a build's. Flags overrule it.")
_PAGE = {"out": Flag("PATH", "An .html or .xlsx file, or a folder for both."), "force": _FORCE}
_BUILD = {
    "out": Flag("DIR", "The folder to write in. [default: out]"),
    "config": _CONFIG,
    "force": _FORCE,
}
# Every command on a saved book takes these.
_READING = ("lang", "sheet", "encoding", "delimiter", "decimal", "header_row")
_OF_TUNING = [
    name
    for name in SETTINGS_OF_JOBS["tune"]
    if SETTINGS[name].group not in (MONEY, REPORT) and name != "tune"
]
_OF_SHAPING = [
    name
    for name, setting in SETTINGS.items()
    if name not in ("kind", "in_engine") and (not setting.kinds or "tree" in setting.kinds)
]
_TOP_RESULTS_PRINTED = 10


@command(
    *SETTINGS_OF_JOBS["rank"],
    **_PAGE,
    config=_CONFIG,
    binning=Flag("HOW", "Cut numbers by tree, frequency or width. [default: tree]"),
    n_bins=Flag("N", "The most bins of a number. [default: 5]", int),
    bins=Flag("COL...", "Print this column's bins; * for all."),
)
def rank(data: Loans = None, **given: Any) -> None:
    """Rank columns by what each says about the outcome.

    Keeps back no hold-out. The page has a chart, and each column's bins.
    """
    from rulekit._utils.values import matched_names, require_columns
    from rulekit.export.pages.ranking import bins_table, ranking_table

    shown = given.pop("bins", [])
    with showing():
        ranking = workflow.rank(data, **given)
    columns = list(ranking.bins) if shown == ["*"] else matched_names(shown, ranking.bins)
    require_columns(columns, ranking.bins, "with bins to show")
    show_blocks(ranking_table(ranking), *(bins_table(ranking, name) for name in columns))


@command(
    *SETTINGS_OF_JOBS["backtest"],
    **_PAGE,
    config=_CONFIG,
    book=Flag("FILE", "Save the policy as a book, in this .json."),
)
def backtest(
    policy: Annotated[
        Path | None,
        typer.Argument(metavar="POLICY", help="The rules, as text, TOML, CSV or a sheet."),
    ] = None,
    data: Loans = None,
    **given: Any,
) -> None:
    """Try written rules on past loans: what each catches, and what it costs.

    With no --target, only the hits are counted. A folder as --out also gets the policy's
    book.json, unless it is another book's folder.
    """
    with showing():
        tested = workflow.backtest(policy, data, **given)
    show_page(tested)


@command(
    *SETTINGS_OF_JOBS["mine"],
    **_PAGE,
    config=_CONFIG,
    side=Flag("SIDE", "risky, or safe for fast-track approvals. [default: risky]"),
    min_hits=Flag("N", "The fewest rows, or the least share, that a rule must add."),
    max_conditions=Flag("N", "The most columns in a rule. [default: 3]"),
)
def mine(data: Loans = None, **given: Any) -> None:
    """Find short rules that would add most to a policy, best first.

    --out also gets a policy file, in TOML, with any --policy followed by the rules found.
    """
    from rulekit.export.pages.backtest import mining_page

    with showing():
        found = workflow.mine(data, **given)
    with use_language(found.attrs["lang"]):
        # A terminal's table would wrap the conditions, so they follow it on lines of their own.
        figures = mining_page(found.select_dtypes("number").join(found["rule"]))
        show_page(replace(mining_page(found), sections=figures.sections))
        if found.empty:
            return
        # The lines of a text policy can only decline, and cannot hold settings.
        if COLUMN_SETTINGS in found or (found["decision"] != "decline").any():
            show(f"\n# {_('The whole policy, to save as a .toml file')}\n{found.attrs['policy']}")
        else:
            show(f"\n# {_('The rules, to paste into a policy')}")
            show("\n".join(found["when"] + "  # " + found["rule"]))


@command(
    *SETTINGS_OF_JOBS["optimize"],
    **_PAGE,
    config=_CONFIG,
    policy=Flag("FILE", "Today's rules: text, TOML, CSV, a sheet, or a back-test's book.json."),
    max_rules=Flag("N", "With no policy, the most rules to write. [default: 8]", int),
    max_conditions=Flag("N", "The most conditions in a new rule. [default: 3]", int),
    lock=Flag("ID...", "A rule that must stay as it is."),
    max_changes=Flag("N", "The most edits. [default: 8]", int),
    max_added=Flag("N", "The most rules to add to the policy. [default: 0]", int),
    reject_odds=Flag("K", "Assume that rejects have K times the odds of similar loans.", float),
)
def optimize(data: Loans = None, **given: Any) -> None:
    """Improve a policy in a few edits, or write a short one.

    The aim is the lowest bad rate at today's approval rate, or at --approval-rate. With only
    --max-bad-rate it is the most approvals, and with --gain and --loss the most profit. --out gets
    the committee's paper and the new policy file.
    """
    from rulekit.export.pages.optimization import summary_page

    with showing():
        found = workflow.optimize(data, **given)
    with use_language(found.lang):
        show_page(summary_page(found))


@command(*SETTINGS, **_BUILD)
def build(data: Loans = None, **given: Any) -> None:
    """Learn a rule book from past loans.

    Writes book.json, report.html, rulebook.xlsx, tree.svg and settings.toml, and prints the rules
    with their hold-out figures. Only --target and --bad are needed. Options that name a column or
    a label can be repeated.
    """
    with showing():
        result = workflow.build(data, **_with_folder(given))
    show_result(result)


def _with_folder(given: dict[str, Any]) -> dict[str, Any]:
    """Unlike `rulekit.build`, a command always writes its files."""
    from rulekit.workflow.job import read_settings

    in_file = read_settings(given["config"]) if "config" in given else {}
    return {"out": in_file.get("out", Path("out"))} | given


@command(*_OF_TUNING, **_PAGE, config=_CONFIG)
def tune(data: Loans = None, **given: Any) -> None:
    """Choose the tree's limits by cross-validation.

    Keeps back the same hold-out as build does, and never looks at it. With --split-by the folds
    are in time order. build --tune does this and then uses the result.
    """
    from rulekit.export.pages.tuning import algorithms_table, results_table, tuning_page

    with showing():
        tuning = workflow.tune(data, learning_curve="out" in given, **given)  # only pages show it
    finding = tuning_page(tuning).finding
    show_blocks(finding, results_table(tuning, _TOP_RESULTS_PRINTED), algorithms_table(tuning))


@command(node=Flag("N", "Show each column's best split at this node.", int))
def splits(book: Book, **given: Any) -> None:
    """Show how each split of a book's tree was chosen."""
    from rulekit.analysis.splits import WorkedTree
    from rulekit.export.pages.ranking import candidates_table, nodes_table
    from rulekit.io.book_files import load

    tree = WorkedTree.of(load(book))
    show_blocks(candidates_table(tree, given["node"]) if given else nodes_table(tree))


@command(
    *_OF_SHAPING,
    **_BUILD,
    book=Flag("FILE", "Start from this book, and learn none."),
    no_browser=Flag("", "Only print the address."),
    fresh=Flag("", "Drop the steps kept in the output folder."),
)
def studio(
    data: Loans = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="The port; 0 takes any free one.")
    ] = 0,
    **given: Any,
) -> None:
    """Shape a tree by hand, in a browser.

    Learns a tree as `build` does, or opens --book, and serves it to this computer alone until
    Ctrl-C. Each step is kept in the output folder, so the same command goes on where it stopped.
    Saving writes the files that `build` writes.
    """
    if not (find_spec("flask") and find_spec("waitress")):
        raise RulekitError(
            "The studio needs Flask and waitress. Install the studio extra, or run: "
            "pip install flask waitress"
        )
    import threading
    import webbrowser

    from rulekit.studio.server import Server
    from rulekit.studio.session import Session
    from rulekit.text.wording import counted

    flags = _with_folder({"data": data, **given})
    config, book = flags.pop("config", None), flags.pop("book", None)
    fresh, force = flags.pop("fresh", False), flags.pop("force", False)
    opens_browser = not flags.pop("no_browser", False)
    with showing():
        session = Session(flags, config=config, source=book, fresh=fresh, force=force)
    server = Server(session, port)
    if session.editor.steps:
        kept = counted(len(session.editor.steps), "step")
        show_status(f"Going on from {kept} in {session.journal.path}")
    show_status("The studio is at this address, which is for you alone. Ctrl-C stops it.")
    show(server.url)
    if opens_browser:  # opening some browsers does not return until they close
        threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
    server.run()
    if session.has_unsaved_work:
        show_status(
            session.warning
            or f"The book was not saved, but its steps are in {session.journal.path}. Run the same "
            "command to go on."
        )


@command(
    *CUTOFF_SETTINGS,
    *("declined", "title", "template", *_READING),
    data=Flag("FILE", "The loans that the book was built from, for limits by segment."),
    out=Flag("DIR", "A folder for the new book and its forms."),
    force=_FORCE,
)
def cutoffs(book: Book, **given: Any) -> None:
    """Show the possible cut-offs, or set a book's decisions for a target.

    Cut-offs are chosen on the training counts that the book holds, so only segments need data.
    """
    from rulekit.export.pages.common import rejects_table
    from rulekit.export.pages.cutoffs import limits_table, strategy_table
    from rulekit.export.pages.money import cutoff_money_table
    from rulekit.export.pages.report import decisions_table
    from rulekit.export.terminal import shortened
    from rulekit.learning.notes import outcome_notes

    result = workflow.cutoffs(book, **given)
    if "out" not in given and given.keys() & CUTOFF_SETTINGS:
        show_status("Nothing was saved. Pass --out to keep these decisions.")
    with use_language(result.book.lang):
        blocks = [decisions_table(result), limits_table(result)]
        blocks += [shortened(strategy_table(result)), shortened(cutoff_money_table(result))]
        cautions = [note.text for note in outcome_notes(result.book) if note.warns]
        if result.declined:
            blocks.append(rejects_table(result.declined))
            cautions += [note.text for note in result.declined.notes()]
        show_blocks(*blocks)
    for caution in cautions:
        show_warning(caution)


@command(
    *("title", "template", "lang"),
    out=Flag("DIR", "A folder for the brief and its forms."),
    force=_FORCE,
)
def simplify(book: Book, **given: Any) -> None:
    """State a book's decisions in a few short rules.

    The brief is a list book with the same decisions and terms, and its own risks and reasons.
    """
    from rulekit.export.pages.brief import brief_text
    from rulekit.learning.notes import brief_caution

    brief = workflow.simplify(book, **given).book
    with use_language(brief.lang):
        show(brief_text(brief), brief_caution() if brief.provenance.stands_for else "")


@command(
    *("title", "template", *_READING),
    out=Flag("FILE", "An .html, .xlsx, .svg, .png, .pdf, .dot, .json, .sql, .pmml, .dmn or .py."),
    force=_FORCE,
    audience=Flag(
        "NAME", "Whom the workbook is for: analysts or underwriters. [default: analysts]"
    ),
    test_cases=Flag("FILE", "A .csv or .parquet of applicants with their right answers."),
    table=Flag("NAME", "The table that the SQL reads. [default: applicants]"),
    dialect=Flag("NAME", "sqlite, postgres, mysql, spark, standard and others. [default: duckdb]"),
    columns=Flag("BOOK=TABLE...", "The SQL table's name for a column of the book."),
    prefix=Flag("TEXT", "Put before the names of SQL or PMML outputs."),
    layout=Flag("NAME", "The diagram's layout: left-right or top-down. [default: left-right]"),
    depth=Flag("N", "Fold the diagram below this many splits.", int),
    fold=Flag("", "Fold each branch whose rules all give one decision."),
    node=Flag("N", "Draw only the subtree of this node.", int),
    holdout=Flag("", "Add the hold-out's figures to the diagram."),
    applicant=Flag("FILE", "Mark the path of the applicant in this table."),
    row=Flag("ROW", "Which applicant: 1 is the first row under the header. [default: 1]"),
)
def export(book: Book, **given: Any) -> None:
    """Write a book in another form, which follows the extension."""
    workflow.export(book, **given)


@command(
    *("by", "where", "title", "template", *_READING, "date_order", "trust_units"),
    data=Flag("FILE", "Past loans on which to count the rules."),
    test=Flag("FILE", "A hold-out on which to count them too."),
    out=Flag("DIR", "A folder for the fresh book and its forms."),
    force=_FORCE,
)
def check(book: Book, **given: Any) -> None:
    """Prove that a book has no gap, overlap or other fault.

    Each fault comes with an applicant who shows it, and makes the exit status 1.
    """
    from rulekit.analysis.verification.checks import applicant_words

    result = workflow.check(book, **given)
    if "data" in given and result.book.can_decide:
        show_result(result)
    if not result.faults:
        show("No gap, overlap, unreachable rule, broken constraint or missing reason.")
        return
    paragraphs = []
    for fault in result.faults:
        text = f"{fault.problem.replace('_', ' ').capitalize()}: {fault.message}"
        if fault.example:
            text += f"\n    For example: {applicant_words(fault.example)}"
        paragraphs.append(text)
    show(*paragraphs)
    raise typer.Exit(EXIT_PROBLEMS_FOUND)


@command(
    *("where", "declined", "by", *_READING, "trust_units"),
    **_PAGE,
    protected=Flag("COL...", "More columns to check for fairness."),
    gain=Flag("X", "What a good loan earns, if not as in the new book."),
    loss=Flag("X", "What a bad loan costs."),
    reject_odds=Flag("K", "Assume that rejects have K times the odds of similar loans."),
    data=Flag("FILE", "Applicants, with any outcomes."),
    approved=Flag("LABEL...", "The column's labels that mean approval."),
    referred=Flag("LABEL...", "Its labels that mean referral."),
)
def compare(
    old: Annotated[
        str,
        typer.Argument(help="A book, a policy file, or a column of --data with today's decisions."),
    ],
    new: Annotated[Path, typer.Argument(help="A book.json or a workbook.")],
    **given: Any,
) -> None:
    """Say what changed between two books, and whom it moves."""
    show_page(workflow.compare(old, new, **given))


@command(
    *(*_READING, "trust_units"),
    out=Flag("FILE", "A .csv, .tsv, .xlsx or .parquet. [default: standard output]"),
    force=_FORCE,
    prefix=Flag("TEXT", "Put before the names of the added columns."),
    reasons=Flag("", "Add up to four principal reasons."),
)
def score(book: Book, data: Data, **given: Any) -> None:
    """Decide every applicant in a file.

    Keeps the file's rows, order and columns, and adds rule, decision, risk, reason and note.
    """
    from rulekit._utils.files import whole_stdout

    out = given.pop("out", None)
    with contextlib.nullcontext(out) if out else whole_stdout() as destination, showing():
        counts = workflow.score(book, data, out=destination, **given)
    breakdown = ", ".join(f"{decision} {n_rows:,}" for decision, n_rows in counts.most_common())
    written = f" Wrote {out}" if out else ""
    show_status(f"Scored {counts.total():,} rows: {breakdown}.{written}")


@command(*("fixed", *_READING, "trust_units"), **_PAGE)
def explain(
    book: Book,
    data: Data,
    row: Annotated[
        int, typer.Option(metavar="N", help="The applicant: 1 is the first row under the header.")
    ],
    **given: Any,
) -> None:
    """Say why one applicant got their decision, and what would change it."""
    show_page(workflow.explain(book, data, row=row, **given))


@command(
    *("by", "booked_on", "as_of", "months_on_book", "where", *_READING, "date_order"),
    **_PAGE,
    mature=Flag("MONTHS", "The age from which a loan's outcome is settled.", int),
    months_to_bad=Flag("COL", "The age at which each bad loan went bad, for vintage curves."),
    actual=Flag("COL", "The final decisions, to count underwriters' overrides."),
    system=Flag("COL", "The system's own decisions, to check against the book's."),
    approved=Flag("LABEL...", "Their labels that mean approval."),
    referred=Flag("LABEL...", "Their labels that mean referral."),
    rejected=Flag("LABEL...", "Their labels that mean a decline."),
    withdrawn=Flag("LABEL...", "Their labels that mean no decision."),
    challenger=Flag("FILE", "A second book, which decided some of the applicants."),
    arm=Flag("COL", "Says which book decided each applicant."),
    challenger_label=Flag("LABEL", "The second book's label there. [default: challenger]"),
    psi_watch=Flag("X", "The PSI from which to watch. [default: 0.1]", float),
    psi_alert=Flag("X", "The PSI from which to alert. [default: 0.25]", float),
)
def monitor(book: Book, data: Data, **given: Any) -> None:
    """Check that a book still fits new rows, with or without outcomes.

    Writes monitoring.html and monitoring.xlsx beside the book, unless --out says where. An alert
    makes the exit status 1.
    """
    given.setdefault("out", book.parent)
    with showing():
        monitoring = workflow.monitor(book, data, **given)
    show_page(replace(monitoring, warnings=()))  # those of reading have been shown
    if len(monitoring.alerts):
        raise typer.Exit(EXIT_PROBLEMS_FOUND)
