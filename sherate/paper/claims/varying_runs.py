"""Section 3.4 on Tables 2 to 4 and Figure 4, where sigma varies."""

import numpy as np

from sherate._util.arrays import Array
from sherate._util.evidence import Table, Verdict
from sherate.paper.experiment import AGREEMENT, TABLE_4, Cells, Design, Measured, U, mean_errors, truth, window_label
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.paper.observations import (
    PEAKS,
    SAMPLING,
    Case,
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
_RESOLVED = 0.1  # the largest relative standard error at which Table 4 can be called reproduced


def _curves(cells: Cells, run: Run) -> Array:
    return curves("sigma3", cells, run)


def _error(cells: Cells, run: Run) -> Array:
    return mean_errors("sigma3", _curves(cells, run))


def _step(first: Cells, second: Cells) -> str:
    return f"(h, ε) from {first} to {second} cells"


@claim(
    "table-4",
    title="Table 4 holds the integrated error",
    place="Section 3.4, Table 4",
    statement=r"Table 4 gives $\int_0^4 |\mathbb{E}_u[\tilde\sigma^2] - \sigma_3^2(u)|\,du$.",
    method=r"The experiment, with the time step and the stencil corrected. The table is contradicted if two or more of "
    f"its ten entries are significantly more than {AGREEMENT:.0%} off. {SAMPLING}",
    recorded=Verdict.CONTRADICTED,
    corrected=Variant("It gives the mean over $[0, 4]$, a quarter of the integral.", {"length": 1}),
    perturbed=Variant("It gives one and a half times the mean.", {"length": 1.5}),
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
    )


@claim(
    "section-3.4-variance",
    title="The variance falls as the window grows",
    place="Section 3.4, Table 2",
    statement=r"For $\sigma_3$ the variance falls as $\varepsilon$ grows at fixed $h$, and as $h$ grows at fixed "
    r"$\varepsilon/h$.",
    method="The standard deviation of (18) near the two inner peaks, where the intervals are widest, from end to end "
    f"of each column and row of Table 2. The widest windows are few, so they may stay unresolved. {SAMPLING}",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("It rises.", {"sign": -1}),
)
def variance(run: Run, *, sign: float = 1) -> Finding:
    spread = {cells: moments(one, near(one.u, PEAKS, 0.15)) for cells, one in samples("sigma3", run).items()}
    steps = [((h, h), (h, 8 * h)) for h in (2, 4, 8)] + [((2, 2 * k), (8, 8 * k)) for k in (1, 2, 4, 8)]
    falls = [1 - spread[second][1] / spread[first][1] for first, second in steps]
    cases = [Case(_step(*step), sign * fall, core=step[0] == (2, 2)) for step, fall in zip(steps, falls, strict=True)]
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
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("They are shifted to the left.", {"sign": -1}),
)
def peaks(run: Run, *, sign: float = 1) -> Finding:
    narrow, middle, wide = (_curves((2, eps), run) for eps in (2, 8, 16))

    def loss(place: float) -> Array:
        top = near(U, [place], 0.1)
        return np.asarray(1 - np.nanmean(wide[:, top], axis=1) / truth("sigma3")[top].mean())

    losses = loss(PEAKS[1]), loss(2 - 5 * np.pi / 8)
    cases = [
        Case("shift, ε from 2 to 8 cells", sign * (shift(middle) - shift(narrow))),
        Case("shift, ε from 8 to 16 cells", sign * (shift(wide) - shift(middle))),
        Case("loss of height, ε from 2 to 8 cells", contrast(narrow) - contrast(middle)),
        Case("loss of height, ε from 8 to 16 cells", contrast(middle) - contrast(wide)),
        Case("loss at u = 2.39 less that at u = 0.04, ε = 16 cells", losses[0] - losses[1]),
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
    statement=r"Raising $h$ at fixed $\varepsilon$ acts much as raising $\varepsilon$ at fixed $h$ does.",
    method=r"Read generously: quadrupling $h$ moves the peaks, and raises the error, by at least half as much as "
    rf"quadrupling $\varepsilon$. Both changes end or start at $h = 2$ and $\varepsilon = 16$ cells. {SAMPLING}",
    recorded=Verdict.CONTRADICTED,
    corrected=Variant(
        r"$h$ does less than half as much: it rescales the curve, while $\varepsilon$ smooths and shifts it.",
        {"sign": -1},
    ),
    perturbed=Variant(r"$h$ does more than $\varepsilon$.", {"share": 1}),
)
def roles(run: Run, *, share: float = 0.5, sign: float = 1) -> Finding:
    windows = (2, 4), (2, 16), (8, 16)
    shifts, errors = [shift(_curves(cells, run)) for cells in windows], [_error(cells, run) for cells in windows]
    ratios = [(by_h - start) / (start - before) for before, start, by_h in (shifts, errors)]
    names = "the shift of the peaks", "the error"
    cases = [Case(name, sign * ratio, sign * share) for name, ratio in zip(names, ratios, strict=True)]
    summary = (
        f"Quadrupling ε moves the peaks by {shifts[1][0] - shifts[0][0]:.3f} and changes the error by "
        f"{errors[1][0] / errors[0][0] - 1:+.0%}; quadrupling h moves them by {shifts[2][0] - shifts[1][0]:.3f} and "
        f"changes it by {errors[2][0] / errors[1][0] - 1:+.1%}."
    )
    quantity = "What h does over what ε does" + ("." if sign > 0 else ", negated.")
    return above(cases, quantity, summary, [estimates_chart("section-3.4-roles", "sigma3", windows, run)])


@claim(
    "section-3.4-smallest-h",
    title="The smallest h is best",
    place="Section 3.4, Table 4",
    statement=r"For fixed $\varepsilon$ the error is least at the smallest $h$.",
    method=r"The ratio of the errors at the ends of each row of Table 4. The verdict rests on the two rows with "
    r"$\varepsilon = h$, together; no row may favour the larger $h$ by over 2%. The paper's own row for "
    rf"$\varepsilon = 16/N_x$ is least at $h = 4/N_x$. {SAMPLING}",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("It is least at the largest $h$.", {"sign": -1}),
)
def smallest_h(run: Run, *, sign: float = 1) -> Finding:
    steps = [((2, 4), (4, 4)), ((2, 8), (8, 8)), ((2, 16), (8, 16)), ((4, 32), (8, 32))]
    rises = [_error(second, run) / _error(first, run) - 1 for first, second in steps]
    cases = [Case(_step(*step), sign * rise, -_TIE, core=False) for step, rise in zip(steps, rises, strict=True)]
    cases.append(Case("the mean of the first two", sign * (rises[0] + rises[1]) / 2))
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
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It is least at the largest $\varepsilon$.", {"sign": -1}),
)
def smallest_eps(run: Run, *, sign: float = 1) -> Finding:
    steps = [((h, h), (h, ratio * h)) for h in (2, 4, 8) for ratio in (2, 4, 8)]
    rises = [_error(second, run) / _error(first, run) - 1 for first, second in steps]
    cases = [Case(_step(*step), sign * rise) for step, rise in zip(steps, rises, strict=True)]
    summary = (
        f"A larger ε raises the error by {min(rise[0] for rise in rises):.0%} or more. The best window is h = ε = 2 "
        f"cells, with {_error((2, 2), run)[0]:.4f}, which Table 4 leaves out."
    )
    return above(cases, "The share by which the error rises.", summary)


@claim(
    "section-3.4-sigma7",
    title="For sigma7 smoothing offsets the positive bias",
    place="Section 3.4, Figure 4",
    statement=r"For $\sigma_7$ with $h = \varepsilon = 2/N_x$, smoothing is strong enough to offset the positive bias "
    r"that a constant $\sigma$ shows.",
    method=rf"The estimate against the truth within 0.03 of each peak of $\sigma_7^2$ in $[0, 4]$. {SAMPLING}",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("The positive bias prevails at the peaks.", {"sign": -1}),
)
def sigma7(run: Run, *, sign: float = 1) -> Finding:
    rows, exact = curves("sigma7", (2, 2), run), truth("sigma7")
    top = near(np.abs(U - 2), (np.pi / 2 + 2 * np.pi * np.arange(4)) / 13, 0.03)
    deficit = 1 - np.nanmean(rows[:, top], axis=1) / exact[top].mean()
    summary = (
        f"A constant would be {Design().gain((2, 2)) - 1:.0%} too high, and the peaks are {deficit[0]:.0%} too low. "
        f"The mean error is {mean_errors('sigma7', rows)[0] / exact.mean():.0%} of the mean of the truth."
    )
    chart = estimates_chart("section-3.4-sigma7", "sigma7", [(2, 2)], run)
    return above([Case("the peaks", sign * deficit)], "The share by which the estimate is too low.", summary, [chart])
