"""Messages name keywords, and the command line shows them as its flags."""

import pytest

from rulekit.cli.messages import with_flags
from rulekit.errors import keyword


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Raise `max_rules=`.", "Raise --max-rules."),
        ('Use `kind="list"` or `force=True`.', "Use --kind list or --force."),
        ("Pass `max_rules=None` or `header_row=0`.", "Pass --max-rules none or --header-row 0."),
        ('Pass `decimal=","`.', 'Pass --decimal ",".'),
        ("Drop `labels=`.", "Drop --label."),
        (keyword("numeric", ["a", "Loan `term`"]), '--numeric a --numeric "Loan `term`"'),
        (keyword("special", {"收入": [-9, "New"]}), "--special 收入=-9,New"),
        ("Set `max_bins=`.", "Set `max_bins=` (in the settings file)."),
        ('"`max_rules=`" is no number. Set `seed=`.', '"`max_rules=`" is no number. Set --seed.'),
        ("`a=b` > 1 names no column", "`a=b` > 1 names no column"),
    ],
)
def test_a_keyword_is_shown_as_a_flag_of_the_running_command(message, shown, run):
    run("build", "--help")
    assert with_flags(message) == shown
