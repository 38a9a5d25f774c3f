"""The predictor for Table 2's twelve windows on a field in memory, beside summed-area tables in NumPy."""

from functools import cache

import numpy as np
import pytest

from sherate import Field, predict, simulate

pytestmark = pytest.mark.benchmark

NX, POINTS = 512, 10_000
WINDOWS = [(cells, cells * factor) for cells in (2, 4, 8) for factor in (1, 2, 4, 8)]


@cache
def field():
    run = simulate("sigma3", t_end=1 / 4, frames=2**17 + 1, rng=0)
    return Field.of(run.u, dt=run.dt, axes=run.axes)


def with_sherate():
    options = {"normalizer": "simple", "edges": "printed", "points": POINTS, "rng": 0, "threads": 1}
    return [found.sigma_sq.mean() for found in predict(field(), np.array(WINDOWS) / NX, **options)]


def with_numpy():
    u, random, means = field().u[0], np.random.default_rng(0), []
    table = np.zeros((len(u) + 1, NX + 2))
    np.cumsum(u, 1, out=table[1:, 1:])
    np.cumsum(table, 0, out=table)
    for cells, radius in WINDOWS:
        lag, length = 2 * cells**2, 2 * NX * radius + 1
        j, i = (
            random.integers(len(u) - lag - length, size=POINTS),
            random.integers(radius + cells, NX - radius - cells, POINTS),
        )

        def box(j, i, length=length, radius=radius):
            ends = [table[row, i + radius + 1] - table[row, i - radius] for row in (j, j + length)]
            return ends[1] - ends[0]

        total = (box(j + lag, i) - (box(j, i - cells) + box(j, i + cells)) / 2) / (cells / NX) ** 2 / (2 * NX**3)
        means.append(np.mean(total**2) / (2 * (radius / NX) ** 2))
    return means


@pytest.mark.parametrize("tool", [with_sherate, with_numpy], ids=["sherate", "numpy"])
def test_predictor(benchmark, tool):
    benchmark.group = "predictor"
    assert benchmark.pedantic(tool, rounds=3, warmup_rounds=1)[0] == pytest.approx(0.03, rel=0.7)
