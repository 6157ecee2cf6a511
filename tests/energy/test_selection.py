import numpy as np

from brownout.energy import selection


def pool():
    """Three hundred calls, of which only the last two run the third loop."""
    trips = np.random.default_rng(0).integers(1, 1000, 300)
    counts = np.column_stack([np.ones(300), trips, np.arange(300) >= 298]).astype(float)
    return counts, counts @ [50, 10, 40]


def test_a_rare_loop_is_found_in_few_picks():
    counts, cycles = pool()
    chosen = selection.informative(counts, cycles, np.arange(300), [0], 4)
    assert len(set(chosen)) == 4
    assert selection.rank(counts[chosen], cycles[chosen]) == 3


def test_a_layer_is_chosen_once():
    counts, cycles = pool()
    layers = np.arange(300) % 5
    assert sorted(layers[selection.informative(counts, cycles, layers, [0], 20)]) == [0, 1, 2, 3, 4]


def test_the_farthest_rows_reach_every_count():
    counts, cycles = pool()
    chosen = selection.farthest(counts, cycles)
    assert len(chosen) <= 2
    assert (counts[chosen].max(axis=0) >= counts.max(axis=0) / 2).all()
