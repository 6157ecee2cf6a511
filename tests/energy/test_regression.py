import numpy as np

from brownout.energy.regression import solve_relative


def test_a_few_wild_rows_do_not_move_the_fit():
    random = np.random.default_rng(0)
    counts = np.column_stack([np.ones(200), *np.exp(random.uniform(0, 8, (2, 200)))])
    measured = counts @ [300, 7, 2] * random.normal(1, 0.003, 200)
    measured[:3] *= [0.1, 0.4, 5]
    np.testing.assert_allclose(solve_relative(counts, measured), [300, 7, 2], rtol=0.01)
