"""What really became of each applicant is set here against what the book says.

The system should have `said` what the book's `decision` is, or the deployment is faulty. An
override is a `final` decision that is the opposite of what it said, so no referral is overridden.
"""

import math
from collections.abc import Mapping

import pandas as pd

from rulekit.analysis.monitoring.counting import counts_of
from rulekit.analysis.monitoring.significance import is_significant
from rulekit.model.counts import ratio
from rulekit.model.risk import DECISIONS
from rulekit.model.tally import ALL, with_known_outcome

OPEN = "open"  # the final decision is blank, withdrawn or still a referral
OPPOSITE = {"approve": "decline", "decline": "approve"}
MOST_OVERRIDDEN = 0.2  # a rule is named if more than this share of its decisions is overturned


def with_decisions(loans: pd.DataFrame, meanings: Mapping[str, str], by_age: bool) -> pd.DataFrame:
    """Add `said`, `final` and `is_booked`. With no record, each follows from the step before."""
    said = loans["decision"]
    if "system" in loans:
        recorded = loans["system"].map(meanings)
        said = recorded.where(recorded.isin(DECISIONS), said)
    final = loans["actual"].map(meanings) if "actual" in loans else said
    final = final.where(final.isin(OPPOSITE), OPEN)
    is_on_book = (loans["so_far"] >= 0) | (loans["age"].notna() & by_age)
    is_booked = (final == "approve") | ((final == OPEN) & is_on_book)
    return loans.assign(said=said, final=final, is_booked=is_booked)


def override_table(loans: pd.DataFrame) -> pd.DataFrame:
    """Follow applicants to their final decision: under `ALL` rules, and then under each."""
    from scipy import special

    keys = ["arm", "rule", "decision", "said"]
    overall = loans.assign(rule=ALL, decision=loans["said"])
    groups = [*overall.groupby(keys), *loans.groupby(keys)]
    table = pd.DataFrame(dict(zip(keys, at, strict=True)) | _figures(rows) for at, rows in groups)
    table = table.sort_values("arm", ascending=False, kind="stable", ignore_index=True)
    if "actual" not in loans:
        return table[[*keys, "rows"]].assign(alert=False)
    if not table["decline"].any():  # the table holds only booked loans
        table["override_rate"] = math.nan
    # A rule is not to blame for what a faulty system said in its name.
    size = table.pop("size").where((table["rule"] != ALL) & (table["said"] == table["decision"]))
    overturned = table["override_rate"] * size
    binomial_tail = special.betainc(overturned, size - overturned + 1, MOST_OVERRIDDEN)
    return table.assign(alert=is_significant("overrides", binomial_tail))


def _figures(loans: pd.DataFrame) -> dict[str, float]:
    ends = {end: counts_of(loans[loans["final"] == end]) for end in (*OPPOSITE, OPEN)}
    settled, opposite = counts_of(loans[loans["final"] != OPEN]), OPPOSITE.get(loans["said"].iat[0])
    known = loans[(loans["final"] == "approve") & (loans["outcome"] >= 0)]
    counts = with_known_outcome(ends["approve"])
    return {
        "rows": counts_of(loans).n_rows,
        **{end: each.n_rows for end, each in ends.items()},
        "declined_outcomes": loans["rows"]
        @ ((loans["final"] == "decline") & (loans["so_far"] >= 0)),
        "size": settled.effective_size,
        "override_rate": ratio(ends[opposite].weight, settled.weight) if opposite else math.nan,
        "outcomes": counts.n_rows,
        "bad_rate": counts.bad_rate,
        "expected_bad_rate": ratio(known["expected"] @ known["weights"], counts.weight),
    }
