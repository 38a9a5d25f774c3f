"""Section 3.4 on Tables 2 to 4 and Figure 4, where sigma varies."""

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Table, Verdict
from sherate.paper.experiment import (
    AGREEMENT,
    TABLE_4,
    WINDOWS,
    Cells,
    Design,
    Measured,
    U,
    mean_errors,
    truth,
    window_label,
)
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.paper.observations import (
    PEAKS,
    SAMPLING,
    SIGMA3_COVERS,
    LowerBound,
    above,
    allowance,
    contrast,
    curves,
    estimates_chart,
    moments,
    near,
    samples,
    shift,
)

_TIE = 0.02  # errors that differ by less are equally good
_PEAK_HALF_WIDTH = 0.15  # within it, sigma_3^2 is above 70% of its peak
_RESOLVED = 0.1  # the largest relative standard error at which Table 4 can be called reproduced


def _curves(cells: Cells, run: Run) -> Array:
    return curves("sigma3", cells, run)


def _error(cells: Cells, run: Run) -> Array:
    return mean_errors("sigma3", _curves(cells, run))


def _at_the_peaks(cells: Cells, run: Run) -> tuple[Array, Array]:
    """The mean and the standard deviation of (18) near the two inner peaks of sigma_3^2."""
    found = samples("sigma3", run)[cells]
    return moments(found, near(found.u, PEAKS, _PEAK_HALF_WIDTH))


def _step(first: Cells, second: Cells) -> str:
    return f"(h, ε) from {first} to {second} cells"


@claim(
    "table-4",
    title="Table 4's entries as integrals over [0, 4]",
    place="Section 3.4, Table 4",
    statement=r"Table 4 gives $\int_0^4 |\mathbb{E}_u[\tilde\sigma^2] - \sigma_3^2(u)|\,du$.",
    method=r"The experiment, with the time step and the stencil corrected. The table is contradicted if two or more of "
    f"its ten entries are significantly more than {AGREEMENT:.0%} off. {SAMPLING}",
    covers=f"{SIGMA3_COVERS}; all ten entries.",
    recorded=Verdict.CONTRADICTED,
    slip=True,
    corrected=Variant("It gives the mean over $[0, 4]$, a quarter of the integral.", {"length": 1}),
    perturbed=Variant("It gives 1.3 times the mean.", {"length": 1.3}),
)
def table_4(run: Run, *, length: float = 4) -> Finding:
    ratios = {cells: Measured.of(length * _error(cells, run) / paper) for cells, paper in TABLE_4.items()}
    misses = [cells for cells, one in ratios.items() if abs(one.value - 1) - allowance(one) > AGREEMENT]
    resolved = all(one.standard_error < _RESOLVED * one.value for one in ratios.values())
    verdict = Verdict.CONTRADICTED if len(misses) > 1 else Verdict.CONSISTENT if resolved else Verdict.INCONCLUSIVE
    values = [one.value for one in ratios.values()]
    within = sum(abs(value - 1) <= AGREEMENT for value in values)
    rows = [
        (*cells, TABLE_4[cells], one.value * TABLE_4[cells], round(one.value, 3), round(one.standard_error, 3))
        for cells, one in ratios.items()
    ]
    headers = ["h (cells)", "ε (cells)", "paper", "measured", "ratio", "standard error"]
    examples = [f"{window_label(c)}: {ratios[c].value * TABLE_4[c]:.4f}, printed as {TABLE_4[c]:.4f}." for c in misses]
    return Finding(
        verdict,
        f"The measured values are {min(values):.2f} to {max(values):.2f} times the printed ones; "
        f"{within} of {len(values)} are within {AGREEMENT:.0%}.",
        {"ratios": values, "within": within},
        [Table("Table 4, measured.", headers, rows)],
        counterexample=examples[0] if verdict == Verdict.CONTRADICTED else "",
        unresolved=[] if verdict == Verdict.CONTRADICTED else examples,
    )


@claim(
    "section-3.4-variance",
    title="The variance falls as the window grows",
    place="Section 3.4, Table 2",
    statement=r"For $\sigma_3$ the variance falls as $\varepsilon$ grows at fixed $h$, and as $h$ grows at fixed "
    r"$\varepsilon/h$.",
    method="The standard deviation of (18) near the two inner peaks, where the intervals are widest, from end to end "
    "of each column and row of Table 2. The verdict rests on the row and the column that start from the smallest "
    f"window. The others hold few windows and may stay unresolved, but can contradict. {SAMPLING}",
    covers=f"{SIGMA3_COVERS}; the ends of each row and column of Table 2.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The standard deviation falls by 45% along each.", {"least": 0.45}),
)
def variance(run: Run, *, least: float = 0) -> Finding:
    spread = {cells: _at_the_peaks(cells, run) for cells in WINDOWS["sigma3"]}
    steps = [((h, h), (h, 8 * h)) for h in (2, 4, 8)] + [((2, 2 * k), (8, 8 * k)) for k in (1, 2, 4, 8)]
    falls = [1 - spread[second][1] / spread[first][1] for first, second in steps]
    cases = [
        LowerBound(_step(*step), fall, least, core=step[0] == (2, 2)) for step, fall in zip(steps, falls, strict=True)
    ]
    relative = [deviation[0] / mean[0] for mean, deviation in spread.values()]
    summary = (
        f"At the peaks the standard deviation falls by {min(fall[0] for fall in falls):.0%} to "
        f"{max(fall[0] for fall in falls):.0%}. That is because the estimate falls there: the deviation stays "
        f"{min(relative):.2f} to {max(relative):.2f} times the mean."
    )
    return above(cases, "The share by which the standard deviation falls.", summary)


@claim(
    "section-3.4-peaks",
    title="The peaks flatten and move right",
    place="Section 3.4 and Appendix A",
    statement=r"As $\varepsilon$ grows the peaks of $\sigma_3^2$ are smoothed and shifted to the right, less so near "
    "$u = 0$.",
    method="The shift is that of the centre of mass of the two inner peaks, and their height is the curve's spread "
    "over its mean there. The loss at a peak is the share of its true height that the estimate lacks. " + SAMPLING,
    covers=f"{SIGMA3_COVERS}; h = 2, and eps = 2, 8 and 16 cells.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(
        r"They move by 0.1 as $\varepsilon$ goes from 2 to 8 cells, and again from 8 to 16.", {"least": 0.1}
    ),
)
def peaks(run: Run, *, least: float = 0) -> Finding:
    narrow, middle, wide = (_curves((2, eps), run) for eps in (2, 8, 16))

    def loss(place: float) -> Array:
        top = near(U, [place], 0.1)
        return np.asarray(1 - np.nanmean(wide[:, top], axis=1) / truth("sigma3")[top].mean())

    losses = loss(PEAKS[1]), loss(2 - 5 * np.pi / 8)
    cases = [
        LowerBound("shift, ε from 2 to 8 cells", shift(middle) - shift(narrow), least),
        LowerBound("shift, ε from 8 to 16 cells", shift(wide) - shift(middle), least),
        LowerBound("loss of height, ε from 2 to 8 cells", contrast(narrow) - contrast(middle)),
        LowerBound("loss of height, ε from 8 to 16 cells", contrast(middle) - contrast(wide)),
        LowerBound("loss at u = 2.39 less that at u = 0.04, ε = 16 cells", losses[0] - losses[1]),
    ]
    summary = (
        f"With h = 2 cells the peaks move by {shift(narrow)[0]:.3f} at ε = 2 cells and by {shift(wide)[0]:.3f} at 16. "
        f"There the peak at u = 2.39 loses {losses[0][0]:.0%} of its height, and the one near 0 loses "
        f"{losses[1][0]:.0%}."
    )
    chart = estimates_chart("section-3.4-peaks", "sigma3", [(2, 2), (2, 8), (2, 16)], run)
    return above(cases, "Changes in the estimate, with h = 2 cells.", summary, [chart])


@claim(
    "section-3.4-roles",
    title="h and eps play similar roles",
    place="Section 3.4, Table 3",
    statement=r"Raising $h$ at fixed $\varepsilon$ resembles raising $\varepsilon$ at fixed $h$, which suggests that "
    "the two play similar roles.",
    method="The remark is about how the panels look, and names no size. So each change must act in the same direction: "
    f"lower peaks, narrower intervals there, and a larger error. {SAMPLING}",
    covers=f"{SIGMA3_COVERS}; from h = 2 and eps = 8 cells, to h = 8 and to eps = 16.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(
        r"Raising $h$ also shifts the peaks, a quarter as far as raising $\varepsilon$.", {"share": 0.25}
    ),
)
def roles(run: Run, *, share: float | None = None) -> Finding:
    start, by_h, by_eps = windows = (2, 8), (8, 8), (2, 16)
    height, spread = _at_the_peaks(start, run)
    cases, moves, told = [], [], []
    for name, cells in ("h", by_h), ("ε", by_eps):
        new_height, new_spread = _at_the_peaks(cells, run)
        fall, rise = 1 - new_height / height, _error(cells, run) / _error(start, run) - 1
        moves.append(shift(_curves(cells, run)) - shift(_curves(start, run)))
        cases += [
            LowerBound(f"fall of the peaks, by {name}", fall),
            LowerBound(f"fall of the standard deviation there, by {name}", 1 - new_spread / spread),
            LowerBound(f"rise of the error, by {name}", rise),
        ]
        told.append(f"lowers the peaks by {fall[0]:.0%} and raises the error by {rise[0]:.0%}")
    if share is not None:
        cases.append(LowerBound("shift by h over shift by ε", moves[0] / moves[1], share))
    summary = (
        f"Quadrupling h {told[0]}; doubling ε {told[1]}. The likeness ends there: h only rescales the curve, and "
        f"moves the peaks by {moves[0][0]:.3f} where ε moves them by {moves[1][0]:.3f}."
    )
    return above(cases, "Changes, as shares.", summary, [estimates_chart("section-3.4-roles", "sigma3", windows, run)])


@claim(
    "section-3.4-smallest-h",
    title="The smallest h is best",
    place="Section 3.4, Table 4",
    statement=r"For fixed $\varepsilon$ the error is least at the smallest $h$.",
    method=r"The ratio of the errors at the ends of each row of Table 4. The verdict rests on the two rows with "
    r"$\varepsilon = h$, together; no row may favour the larger $h$ by over 2%. The paper's own row for "
    rf"$\varepsilon = 16/N_x$ is least at $h = 4/N_x$. {SAMPLING}",
    covers=f"{SIGMA3_COVERS}; the four rows of Table 4.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("In every row the largest $h$ raises the error by 4%.", {"least": 0.04}),
)
def smallest_h(run: Run, *, least: float = -_TIE) -> Finding:
    steps = [((2, 4), (4, 4)), ((2, 8), (8, 8)), ((2, 16), (8, 16)), ((4, 32), (8, 32))]
    rises = [_error(second, run) / _error(first, run) - 1 for first, second in steps]
    cases = [LowerBound(_step(*step), rise, least, core=False) for step, rise in zip(steps, rises, strict=True)]
    cases.append(LowerBound("the mean of the first two", (rises[0] + rises[1]) / 2))
    summary = (
        f"The largest h changes the error by {', '.join(f'{rise[0]:+.0%}' for rise in rises)} "
        "at ε = 4, 8, 16 and 32 cells."
    )
    return above(cases, "The share by which the error rises.", summary)


@claim(
    "section-3.4-smallest-eps",
    title="The smallest eps is best",
    place="Section 3.4, Table 4",
    statement=r"For fixed $h$ the error is least at the smallest $\varepsilon$.",
    method=rf"The ratio of the errors at $\varepsilon = 2h, 4h, 8h$ to that at $\varepsilon = h$. {SAMPLING}",
    covers=f"{SIGMA3_COVERS}; all twelve windows of Table 2.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"Every larger $\varepsilon$ raises the error by 55%.", {"least": 0.55}),
)
def smallest_eps(run: Run, *, least: float = 0) -> Finding:
    steps = [((h, h), (h, ratio * h)) for h in (2, 4, 8) for ratio in (2, 4, 8)]
    rises = [_error(second, run) / _error(first, run) - 1 for first, second in steps]
    cases = [LowerBound(_step(*step), rise, least) for step, rise in zip(steps, rises, strict=True)]
    summary = (
        f"A larger ε raises the error by {min(rise[0] for rise in rises):.0%} or more. The best window is h = ε = 2 "
        f"cells, with {_error((2, 2), run)[0]:.4f}, which Table 4 leaves out."
    )
    return above(cases, "The share by which the error rises.", summary)


@claim(
    "section-3.4-sigma7",
    title="For sigma7 smoothing offsets the positive bias",
    place="Section 3.4, Figure 4",
    statement=r"For $\sigma_7$ with $h = \varepsilon = 2/N_x$, smoothing offsets the positive bias that a constant "
    r"$\sigma$ shows, and the estimate is fairly accurate.",
    method=r"Two bounds, from opposite sides. Smoothing must be strong enough that the estimate is not too high at "
    r"the peaks of $\sigma_7^2$. It must be weak enough that the mean error is below the median of Table 4, the "
    rf"paper's own scale of accuracy for a function with the same range. {SAMPLING}",
    covers="sigma7 on the paper's lattice, with 8 paths (100 in the full run).",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"The same holds with the stronger smoothing of $\varepsilon = 4h$.", {"cells": (2, 8)}),
)
def sigma7(run: Run, *, cells: Cells = (2, 2)) -> Finding:
    rows, exact = curves("sigma7", cells, run), truth("sigma7")
    # The peaks are where 13 |u - 2| = pi/2 + 2 pi n, and they are 4/13 as wide as those of sigma_3^2.
    top = near(np.abs(U - 2), (np.pi / 2 + 2 * np.pi * np.arange(4)) / 13, _PEAK_HALF_WIDTH * 4 / 13)
    deficit = 1 - np.nanmean(rows[:, top], axis=1) / exact[top].mean()
    error, usual = mean_errors("sigma7", rows), float(np.median(list(TABLE_4.values())))
    summary = (
        f"A constant would be {Design().gain(cells) - 1:.0%} too high, and the peaks are {deficit[0]:.0%} too low, so "
        f"smoothing more than offsets it. The mean error is {error[0]:.4f}; the median of Table 4 is {usual:.4f}."
    )
    cases = [
        LowerBound("the share by which the peaks are too low", deficit),
        LowerBound("the share by which the error is below Table 4's median", 1 - error / usual),
    ]
    return above(cases, "Both sides.", summary, [estimates_chart("section-3.4-sigma7", "sigma7", [cells], run)])
