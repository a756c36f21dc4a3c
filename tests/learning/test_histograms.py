import numpy as np
import pandas as pd
import pytest

from rulekit.induction.features import Feature
from rulekit.induction.histograms import HistogramBlock
from rulekit.induction.rows import Rows, TrainingSet


# The sizes count one column at a time and in pairs, in one chunk and in two.
@pytest.mark.parametrize("n_rows", [500, 100_000])
@pytest.mark.parametrize(("n_columns", "n_classes"), [(1, 2), (4, 2), (5, 3), (3, 12)])
def test_histograms_equal_the_counts_of_pandas(n_rows, n_columns, n_classes):
    random = np.random.default_rng(0)
    classes = random.integers(0, n_classes, n_rows)
    features = [
        Feature("levels", random.integers(0, n_bins + 1, n_rows).astype(np.uint8), n_bins)
        for n_bins in [100, 7, 64, 1, 30][:n_columns]
    ]
    block = HistogramBlock(TrainingSet(features, classes, n_classes), list(range(n_columns)))
    chosen = np.flatnonzero(random.random(n_rows) < 0.8)
    counted = block.make_state(Rows(chosen))
    for column, feature in enumerate(features):
        expected = pd.crosstab(classes[chosen], feature.codes[chosen])
        expected = expected.reindex(columns=range(counted.shape[2]), fill_value=0)
        np.testing.assert_array_equal(counted[:, column], expected)
