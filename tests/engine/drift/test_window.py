import numpy as np
import pytest
from scipy.stats import chi2_contingency

from poemflow.engine.drift.window import BLOCK, Window


def window_of(counts_by_block, usual, reference_size):
    window = Window.empty(1)
    for time, count in enumerate(counts_by_block):
        inside = (np.arange(BLOCK) < count)[:, None]
        window.add(inside, np.full((BLOCK, 1), usual), np.full(BLOCK, 1 / reference_size), time)
    return window


def test_with_no_least_change_the_evidence_is_half_of_scipys_g_statistic():
    table = [[80, 120], [100, 400]]
    g = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    assert window_of([20] * 4, 0.2, 500).compare(0).evidence[1, 0] == pytest.approx(g / 2, 1e-4)


def test_a_certain_but_small_change_is_no_evidence():
    window = window_of([27] * 30, 0.5, 10**6)  # 54% for 50%
    assert window.compare(0).evidence.max() > 4
    assert window.compare(0.1).evidence.max() == 0


def test_the_onset_is_the_first_changed_block():
    assert window_of([10] * 12 + [25] * 5, 0.2, 500).onset(0) == 12
