"""Count the false verdicts on a challenger that is looked at every month for two years.

python benchmarks/repeated_looks.py [N_TRIALS]

Both arms are drawn from one population, and decided alike, so any gain or loss is false. The
ordinary interval is the textbook one, computed here loan by loan at the same 5% level.
"""

import sys
from collections import Counter

import numpy as np
from scipy.stats import norm

from rulekit.analysis.monitoring.challenger import ERROR_RATE, arm_means, changes
from rulekit.model.risk import Payoff

N_LOOKS = 24
APPROVAL_RATE = 0.7
PAYOFF = Payoff(gain=0.1, loss=0.6)
# Each arm is counted in three groups: not booked, good and bad.
GROUPS = {"outcome": np.array([-1, 0, 1]), "is_booked": np.array([False, True, True])}
# Applicants a month, the challenger's share of them, the bad rate, and whether profit decides.
CASES = [(*case, by) for by in (False, True) for case in ((1000, 0.5, 0.10), (500, 0.1, 0.03))]


def trial(rng: np.random.Generator, n: int, share: float, risk: float, by_profit: bool) -> Counter:
    """Run one trial, and say whether each kind of interval ever excluded the true difference, 0."""
    size = n * N_LOOKS
    arm = (rng.random(size) < share).astype(int)
    is_booked, is_bad = rng.random(size) < APPROVAL_RATE, rng.random(size) < risk
    amounts = rng.lognormal(9, 0.8, size)
    profit = is_booked * amounts * np.where(is_bad, -PAYOFF.loss, PAYOFF.gain)
    cell = arm * 3 + np.where(is_booked, is_bad + 1, 0)
    measures = {
        "approval_rate": is_booked,
        "approved_bad_rate": np.where(is_booked, is_bad, np.nan),
    }
    measures = {"profit": profit} if by_profit else measures
    found = Counter(valid=0, ordinary=0)
    for seen in range(n, size + 1, n):
        sums = dict.fromkeys(("weights", "squares"), np.bincount(cell[:seen], minlength=6))
        for name, power in (("amounts", 1), ("amount_squares", 2)):
            sums[name] = np.bincount(cell[:seen], amounts[:seen] ** power, 6)
        arms = ({name: each[at : at + 3] for name, each in sums.items()} for at in (0, 3))
        effect = changes(
            *(arm_means(GROUPS | each, PAYOFF if by_profit else None) for each in arms)
        )
        for name, values in measures.items():
            *_figures, low, high = effect[name]
            found["valid"] |= bool(low > 0 or high < 0)
            old, new = (
                values[:seen][(arm[:seen] == at) & ~np.isnan(values[:seen])] for at in (0, 1)
            )
            error = np.sqrt(old.var() / len(old) + new.var() / len(new))
            margin = norm.isf(ERROR_RATE / 2 / len(measures)) * error
            found["ordinary"] |= bool(abs(new.mean() - old.mean()) > margin)
    return found


def main(n_trials: int) -> None:
    print("| Applicants a month | Challenger | Bad rate | Judged by | Ordinary | `monitor` |")
    print("|---|---|---|---|---|---|")
    for seed, (n, share, risk, by_profit) in enumerate(CASES):
        rng = np.random.default_rng(seed)
        found = sum((trial(rng, n, share, risk, by_profit) for _ in range(n_trials)), Counter())
        judged_by = "profit" if by_profit else "approvals, bad rate"
        rates = " | ".join(f"{found[name] / n_trials:.1%}" for name in ("ordinary", "valid"))
        print(f"| {n:,} | {share:.0%} | {risk:.0%} | {judged_by} | {rates} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
