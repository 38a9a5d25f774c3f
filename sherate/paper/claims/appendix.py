"""Appendix A: calibration, the spread of the predictor, and why the peaks shift."""

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Verdict
from sherate.model.sigma import as_sigma
from sherate.paper.experiment import TABLE_4, Design, U, replicates, toy_curve, truth, window_label
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.paper.observations import (
    SAMPLING,
    SIGMA3_COVERS,
    LowerBound,
    above,
    contrast,
    curves,
    moments,
    samples,
    shift,
)

_DECAY_RATE = np.pi**2 / 2  # of the slowest mode of (11)
_EXPLAINED, _QUICK_RESOLUTION = 0.3, 0.5  # how nearly one mode's decay must give the shift


@claim(
    "appendix-a-calibration",
    title="Some windows are better calibrated",
    place="Appendix A, Table 5",
    statement=r"Some choices of $h$ and $\varepsilon$ are significantly better calibrated than others.",
    method="The slope of the estimate against the truth, which is 1 for a perfect estimate, in the first and the last "
    f"panel of Table 5. {SAMPLING}",
    covers=f"{SIGMA3_COVERS}; the first and the last window of Table 5.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The best window's slope is nearer to 1 than the worst's by 0.75.", {"least": 0.75}),
)
def calibration(run: Run, *, least: float = 0) -> Finding:
    first, *_, last = TABLE_4
    slopes = []
    for cells in first, last:
        rows = curves("sigma3", cells, run)
        reached = np.isfinite(rows).all(axis=0)
        slopes.append(np.polyfit(truth("sigma3")[reached], rows[:, reached].T, 1)[0])
    gain = np.abs(1 - slopes[1]) - np.abs(1 - slopes[0])
    summary = (
        f"The slope is {slopes[0][0]:.2f} for {window_label(first)} and {slopes[1][0]:.2f} for {window_label(last)}."
    )
    case = LowerBound("the first panel against the last", gain, least)
    return above([case], "How much nearer to 1 the slope is.", summary)


@claim(
    "appendix-a-deviation",
    title="The spread depends on the true value",
    place="Appendix A, Table 6",
    statement=r"The conditional standard deviation of the predictor depends on the true $\sigma_3$.",
    method=r"The standard deviation of (18) where $\sigma_3^2$ is above 0.08, over that where it is below 0.01, in "
    f"each panel of Table 6. The widest windows are few, so they may stay unresolved. {SAMPLING}",
    covers=f"{SIGMA3_COVERS}; all ten windows of Table 6.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("In every panel it is 7 times as large at the peaks as in the troughs.", {"factor": 7}),
)
def deviation(run: Run, *, factor: float = 1) -> Finding:
    logs = {}
    for cells in TABLE_4:
        found = samples("sigma3", run)[cells]
        exact = np.where((found.u >= 0) & (found.u <= 4), as_sigma("sigma3")(found.u) ** 2, np.nan)
        logs[cells] = np.log(moments(found, exact > 0.08)[1] / moments(found, exact < 0.01)[1])
    cases = [LowerBound(window_label(cells), rows, np.log(factor), core=cells[1] <= 16) for cells, rows in logs.items()]
    ratios = [float(np.exp(rows[0])) for rows in logs.values()]
    summary = (
        f"The standard deviation at the peaks is {min(ratios):.1f} to {max(ratios):.1f} times that in the troughs."
    )
    return above(cases, "The logarithm of the ratio of the standard deviations.", summary)


def _drifted(eps: float, speed: float) -> Array:
    """The mean of sigma_3^2 over a window's time, if u only decayed, at `speed` times the slowest mode's rate."""
    times = eps * (np.arange(64) + 0.5) / 64
    return np.asarray(np.mean(as_sigma("sigma3")(np.outer(np.exp(-speed * _DECAY_RATE * times), U)) ** 2, axis=0))


@claim(
    "appendix-a-decay",
    title="The decay of u explains the shift",
    place="Appendix A",
    statement="The peaks shift because the window lies in the future, when a large $u$ has typically decayed.",
    method=r"If that is the cause, the estimate is near the mean of $\sigma_3^2(u\,e^{-\pi^2 s/2})$ over "
    rf"$0 \le s \le \varepsilon$. The measured shift must be within {_EXPLAINED:.0%} of that curve's. The "
    f"quick run has too few paths to show that, and checks {_QUICK_RESOLUTION:.0%}. The verdict rests on the wider "
    f"window; the narrower may stay unresolved, but can contradict. {SAMPLING}",
    covers=f"{SIGMA3_COVERS}; h = 2, and eps = 8 and 16 cells.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The shift is that of a decay one third as fast.", {"speed": 1 / 3}),
)
def decay(run: Run, *, speed: float = 1) -> Finding:
    cases, told, allowed = [], [], _EXPLAINED if run.full else _QUICK_RESOLUTION
    for eps in 8, 16:
        measured, predicted = shift(curves("sigma3", (2, eps), run)), shift(_drifted(eps / Design.nx, speed))
        told.append(f"{measured[0]:.3f} at ε = {eps} cells, where decay alone gives {predicted:.3f}")
        ratio, core = measured / predicted, eps == 16
        cases += [  # |ratio - 1| < allowed, as two lower bounds
            LowerBound(f"ε = {eps} cells, the ratio", ratio, 1 - allowed, core),
            LowerBound(f"ε = {eps} cells, minus the ratio", -ratio, -1 - allowed, core),
        ]
    return above(cases, "The measured shift over the predicted one.", f"The peaks move by {', and by '.join(told)}.")


def _best_shift(rows: Array) -> Array:
    """For each curve, the s at which sigma_3^2(u - s) has the greatest correlation with it."""
    lags = np.linspace(-0.4, 0.4, 801)
    moved = as_sigma("sigma3")(U - lags[:, None]) ** 2
    moved = (moved - moved.mean(axis=1, keepdims=True)) / moved.std(axis=1, keepdims=True)
    fits = rows @ moved.T
    best = np.clip(fits.argmax(axis=1), 1, lags.size - 2)
    # The top of a parabola through three lags is smooth in the data, as the jackknife needs.
    left, top, right = (fits[np.arange(len(fits)), best + side] for side in (-1, 0, 1))
    return np.asarray(lags[best] + (lags[1] - lags[0]) * (left - right) / (2 * (left - 2 * top + right)))


@claim(
    "appendix-a-toy-model",
    title="Skewed noise in a toy model shifts the peaks",
    place="Appendix A, Figure 5",
    statement=r"Regressing $y = \sigma_3^2(x)$ on $x + 2\sigma_3^2(y)(1 - \chi^2_1)$ flattens the peaks and moves them "
    "to the right.",
    method=r"The toy model as printed, and with the $\sigma_3^2(x)$ that is probably meant. Its noise has mean 0, so "
    "the peaks' centre of mass hardly moves: the shift is that of the truth that best fits the curve. " + SAMPLING,
    covers="Both readings of the model, with x uniform and 200,000 points (a million in the full run).",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("Under both readings it moves them by 0.065 or more.", {"least": 0.065}),
)
def toy_model(run: Run, *, least: float = 0) -> Finding:
    cases = []
    for reading in "y", "x":
        rows = replicates(toy_curve(Design(paths=100 if run.full else 20, seed=run.seed), reading=reading))
        cases += [
            LowerBound(f"shift, noise scaled at {reading}", _best_shift(rows), least),
            LowerBound(f"loss of height, noise scaled at {reading}", contrast(truth("sigma3")) - contrast(rows)),
        ]
    summary = (
        f"The peaks move by {cases[0].rows[0]:.3f} as printed, and by {cases[2].rows[0]:.3f} with x in place of y."
    )
    return above(cases, "Changes from the truth.", summary)
