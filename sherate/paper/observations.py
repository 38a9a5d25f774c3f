"""The simulations that the claims of Section 3 share, and verdicts on what is measured from them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from sherate._util.arrays import Array
from sherate._util.evidence import Chart, Panel, Series, Table, Verdict
from sherate.paper.experiment import Cells, Design, Measured, Samples, U, replicates, sample, truth, window_label
from sherate.paper.ledger import Finding, Run, overall, shared
from sherate.stats import jackknife

FALSE_ALARM = 1e-3  # of each one-sided comparison
_FALSE_DOUBT = 1e-5  # of each comparison with an exact value; there are dozens, and one doubt withholds a verdict
SIGMA3_COVERS = "sigma3 on the paper's lattice, with 32 paths (100 in the full run)"
SAMPLING = (
    "Standard errors come from leaving out one path at a time, and each comparison is a one-sided $t$ test at 0.1%."
)
# N_x and paths. It keeps the paper's lattice where sigma varies, since the error depends on the window's size.
_QUICK = {"sigma1": (256, 16), "sigma2": (256, 16), "sigma3": (512, 32), "sigma7": (512, 8)}
_MORE_WINDOWS = {"sigma7": ((2, 2), (2, 8))}  # the second smooths too strongly, and is a false control
# sigma_3^2 is symmetric about 2 between these troughs, which hold its two inner peaks.
_INNER = np.abs(U - 2) < 3 * np.pi / 8
PEAKS = 2 + np.pi / 8 * np.array([-1, 1])


def design_for(sigma: str, run: Run) -> Design:
    return Design(seed=run.seed) if run.full else Design(*_QUICK[sigma], seed=run.seed)


@shared
def samples(sigma: str, run: Run) -> dict[Cells, Samples]:
    return sample(sigma, design_for(sigma, run), run.threads, _MORE_WINDOWS.get(sigma, ()))


@shared
def curves(sigma: str, cells: Cells, run: Run) -> Array:
    """The estimate at `U`, and then the estimate without each path, as rows."""
    return replicates(samples(sigma, run)[cells].curve(design_for(sigma, run).bandwidth))


def moments(found: Samples, where: Array | bool = True) -> tuple[Array, Array]:
    """The mean and the standard deviation of the samples `where`: over all paths, and then without each."""
    y = np.where(where, found.sigma_sq, 0).astype(float)
    sums = np.array([np.broadcast_to(where, y.shape).sum(axis=1), y.sum(axis=1), (y * y).sum(axis=1)]).T
    count, first, second = np.vstack([sums.sum(0), jackknife.leave_one_out(sums)]).T
    return first / count, np.sqrt(second / count - (first / count) ** 2)


def near(u: Array, places: Array | Sequence[float], reach: float) -> Array:
    return np.asarray(np.any([np.abs(u - place) < reach for place in places], axis=0))


def shift(rows: Array) -> Array:
    """How far to the right of u = 2 the inner peaks of each curve balance."""
    return np.asarray(np.nansum((rows * U)[..., _INNER], axis=-1) / np.nansum(rows[..., _INNER], axis=-1) - 2)


def contrast(rows: Array) -> Array:
    """The spread of each curve over the inner peaks, relative to its mean: neither a shift nor a factor moves it."""
    return np.asarray(np.nanstd(rows[..., _INNER], axis=-1) / np.nanmean(rows[..., _INNER], axis=-1))


@dataclass(frozen=True)
class LowerBound:
    """A quantity, from the rows of `curves` or `moments`, that a statement says is above `bound`.

    A case that is not `core` may stay unresolved, but can still contradict.
    """

    label: str
    rows: Array
    bound: float = 0.0
    core: bool = True


def allowance(measured: Measured, false_alarm: float = FALSE_ALARM) -> float:
    """How far sampling may move the value to one side, by Student's law."""
    return float(special.stdtrit(measured.without.size - 1, 1 - false_alarm)) * measured.standard_error


def _judged(measured: Measured, bound: float) -> Verdict:
    if measured.value - allowance(measured) > bound:
        return Verdict.CONSISTENT
    return Verdict.CONTRADICTED if measured.value + allowance(measured) < bound else Verdict.INCONCLUSIVE


def above(cases: Sequence[LowerBound], quantity: str, summary: str, charts: Sequence[Chart] = ()) -> Finding:
    """Decide whether each case exceeds its bound by more than sampling explains. List the simplest first."""
    found = [Measured.of(case.rows) for case in cases]
    verdicts = [_judged(one, case.bound) for case, one in zip(cases, found, strict=True)]
    judged = list(zip(cases, found, verdicts, strict=True))
    failures = [
        f"{case.label}: {one.value:.3g} ± {one.standard_error:.1g}, where the statement needs more than {case.bound:g}."
        for case, one, verdict in judged
        if verdict == Verdict.CONTRADICTED
    ]
    verdict = overall(verdicts, [verdict for case, _, verdict in judged if case.core])
    rows = [(case.label, one.value, one.rounded_error, case.bound, ruled) for case, one, ruled in judged]
    return Finding(
        verdict,
        summary,
        {case.label: {"value": one.value, "standard_error": one.standard_error} for case, one, _ in judged},
        [Table(quantity, ["case", "value", "standard error", "must exceed", "verdict"], rows)],
        charts,
        failures[0] if failures else "",
        [case.label for case, _, ruled in judged if ruled == Verdict.INCONCLUSIVE],
    )


def confirmed(finding: Finding, cases: Sequence[tuple[str, Array, float]]) -> Finding:
    """Add a simulation's rows beside each exact value. If the two disagree, the exact value proves nothing."""
    found = [(label, Measured.of(rows), exact) for label, rows, exact in cases]
    doubts = [label for label, one, exact in found if not abs(one.value - exact) <= allowance(one, _FALSE_DOUBT)]
    rows = [(label, exact, one.value, one.rounded_error) for label, one, exact in found]
    table = Table("The exact values, beside a simulation.", ["case", "exact", "simulated", "standard error"], rows)
    verdict = Verdict.INCONCLUSIVE if doubts else finding.verdict
    return replace(finding, verdict=verdict, tables=[*finding.tables, table], unresolved=[*finding.unresolved, *doubts])


def estimates_chart(name: str, sigma: str, windows: Sequence[Cells], run: Run) -> Chart:
    series = []
    for cells in windows:
        rows = curves(sigma, cells, run)
        reach = 2 * jackknife.standard_error(rows[1:])
        series.append(Series(window_label(cells), U, rows[0], rows[0] - reach, rows[0] + reach))
    series.append(Series("truth", U, truth(sigma), style="truth"))
    panel = Panel("", "u", "\N{GREEK SMALL LETTER SIGMA}²", series)
    return Chart(name, "The estimates, with bands of two standard errors.", [panel])
