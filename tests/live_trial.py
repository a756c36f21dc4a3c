"""Made-up live records: two books, the arms that they decide, and underwriters' overrides."""

import functools

import numpy as np
from tables import learn, random_loans

import rulekit

POPULATION = random_loans(5, 45_000)
POPULATION["amount"] = np.random.default_rng(0).lognormal(8, 0.7, len(POPULATION)).round()
TRIAL = {"actual": "final", "system": "system", "arm": "arm", "challenger_label": "B"}


@functools.cache
def book_approving(rate, **options):
    """Give a book whose cut-offs approve about this share, with a hold-out."""
    table = POPULATION.assign(w=1.0)
    kept = [*POPULATION, *(["w"] if "weight" in options else [])]
    book = learn(table[kept][:4000], exposure="amount", max_rules=8, **options)
    book = rulekit.set_cutoffs(book, approval_rate=rate, refer_rate=min(0.15, 0.9 - rate))
    return rulekit.evaluate(book, test=table[kept][4000:9000]).book


def live_records(champion, challenger=None, seed=0, n_rows=6000, overturned=0.05):
    """Decide applicants, overturn some decisions at random, and keep the booked loans' outcomes."""
    random = np.random.default_rng(seed)
    table = POPULATION[9000:].sample(n_rows, random_state=seed, ignore_index=True)
    table["arm"] = np.where(random.random(n_rows) < (0.3 if challenger else 0), "B", "A")
    answers = champion.apply(table)[["rule", "decision"]]
    if challenger:
        answers = answers.mask(table["arm"] == "B", challenger.apply(table)[["rule", "decision"]])
    said = answers["decision"].astype(str)
    chance = said.map({"approve": 1 - overturned, "refer": 0.5, "decline": overturned})
    final = np.where(random.random(n_rows) < chance, "Approved", "Rejected").astype(object)
    final[random.random(n_rows) < 0.03] = "Withdrawn"
    final[random.random(n_rows) < 0.02] = None
    is_booked = final == "Approved"
    return table.assign(
        rule=answers["rule"].astype(str),
        system=said,
        final=final,
        truth=table["y"],
        y=table["y"].where(is_booked),
        mob=np.where(is_booked, random.integers(0, 24, n_rows), np.nan),
    )
