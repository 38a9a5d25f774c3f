"""Section 3.4 on Figures 2 and 3, where sigma is constant and the bias is known exactly."""

from collections.abc import Sequence

import numpy as np

from sherate._util.evidence import Table, Verdict
from sherate.paper.experiment import WINDOWS, Cells, Design, exact_gain, truth, window_label
from sherate.paper.ledger import Finding, Run, Variant, claim
from sherate.paper.observations import confirmed, design_for, moments, samples
from sherate.theory.moments import window_moments

_SIGMAS, _WINDOWS = ("sigma1", "sigma2"), WINDOWS["sigma1"]
_EXACT = r"The exact mean of (18) on the paper's lattice. Simulations of $\sigma_1$ and $\sigma_2$ must agree with it."
_COVERS = "The three windows of Figures 2 and 3: exactly for every constant sigma, and simulated for sigma1 and sigma2."
_PROPORTIONAL = 0.05  # the share by which a ratio may change and still count as constant


def _bias(cells: Cells, edges: str = "printed") -> float:
    return exact_gain(cells, Design.nx, edges=edges) - 1


def _decided(failures: Sequence[str], summary: str, values: dict[Cells, float], table: Table | None = None) -> Finding:
    verdict = Verdict.CONTRADICTED if failures else Verdict.CONSISTENT
    figures = {window_label(cells): value for cells, value in values.items()}
    return Finding(verdict, summary, figures, [table] if table else [], counterexample="".join(failures[:1]))


def _simulated(finding: Finding, run: Run) -> Finding:
    cases = [
        (
            f"{sigma}, N_x = {design_for(sigma, run).nx}, {window_label(cells)}",
            moments(found)[0] / truth(sigma)[0],
            design_for(sigma, run).gain(cells),
        )
        for sigma in _SIGMAS
        for cells, found in samples(sigma, run).items()
    ]
    return confirmed(finding, cases)


@claim(
    "section-3.4-positive-bias",
    title="For constant sigma the bias is positive",
    place="Section 3.4, Figures 2 and 3",
    statement=r"For constant $\sigma$ the bias is positive in every window shown: $h = 2/N_x$, and "
    r"$\varepsilon = h, 2h, 4h$.",
    method=_EXACT,
    covers=_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant("It is at least 2% in each.", {"least": 0.02}),
)
def positive_bias(run: Run, *, least: float = 0) -> Finding:
    biases = {cells: _bias(cells) for cells in _WINDOWS}
    failures = [
        f"{window_label(cells)}: the bias is {bias:+.1%}." for cells, bias in biases.items() if not bias > least
    ]
    summary = (
        f"The bias is {', '.join(f'{bias:+.1%}' for bias in biases.values())}. "
        f"Its sign depends on the lattice: with h = ε = 4 cells it is {_bias((4, 4)):+.1%}."
    )
    return _simulated(_decided(failures, summary, biases), run)


@claim(
    "section-3.4-bias-scale",
    title="The bias falls in proportion to h / eps",
    place="Section 3.4, Figures 2 and 3",
    statement=r"For constant $\sigma$ the bias falls as $\varepsilon$ grows, in proportion to "
    r"$(h/\varepsilon)\,\sigma^2$, so the relative bias is the same for $\sigma_1$ and $\sigma_2$.",
    method=rf"{_EXACT} The bias over $h/\varepsilon$ must stay within {_PROPORTIONAL:.0%} of its first value.",
    covers=_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"It is in proportion to $(h/\varepsilon)^{1.1}\sigma^2$.", {"power": 1.1}),
)
def bias_scale(run: Run, *, power: float = 1) -> Finding:
    scaled = {(h, eps): _bias((h, eps)) / (h / eps) ** power for h, eps in _WINDOWS}
    first = scaled[_WINDOWS[0]]
    failures = [
        f"{window_label(cells)}: the ratio is {ratio:.4f}, against {first:.4f}."
        for cells, ratio in scaled.items()
        if not abs(ratio / first - 1) <= _PROPORTIONAL
    ]
    summary = f"The relative bias over its stated scale is {', '.join(f'{ratio:.4f}' for ratio in scaled.values())}."
    return _simulated(_decided(failures, summary, scaled), run)


@claim(
    "section-3.4-remainder",
    title="The remainder R adds a positive bias",
    place="Section 3.4, on (36) and (37)",
    statement=r"The term $R$ of (37) gives rise to a positive bias in Figures 2 and 3.",
    method=r"The exact bias, split into the parts due to $R$ (its variance and its cross term with $A$), to "
    r"$\sqrt{2}\,\varepsilon$ in place of (9), to the ends of (15), which count in full, and to the lattice.",
    covers="The three windows of Figures 2 and 3, exactly, for every constant sigma.",
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"$R$ adds at least $0.16\, h/\varepsilon$ to the relative bias.", {"least": 0.16}),
)
def remainder_bias(run: Run, *, least: float = 0) -> Finding:
    parts = {}
    for cells in _WINDOWS:
        exact = window_moments(cells[0] / Design.nx, cells[1] / Design.nx, t0=0.5, stencil="centred")
        normalizer, even = exact.m_sq / exact.simple_sq - 1, _bias(cells, "fractional")
        parts[cells] = np.array(
            [exact.simple_bias - normalizer, normalizer, _bias(cells) - even, even - exact.simple_bias]
        )
    failures = [
        f"{window_label(cells)}: R gives {part[0]:+.1%}."
        for cells, part in parts.items()
        if not part[0] > least * cells[0] / cells[1]
    ]
    table = Table(
        "The parts of the relative bias.",
        ["window", "R", "normalizer", "window's ends", "lattice", "sum"],
        [[window_label(cells), *part.round(4).tolist(), round(float(part.sum()), 4)] for cells, part in parts.items()],
    )
    summary = (
        "At ε = h, R adds {:+.1%}. It is not the whole cause: the normalizer of (16) adds {:+.1%} "
        "and the ends of the window (15) {:+.1%}."
    ).format(*parts[_WINDOWS[0]])
    return _decided(failures, summary, {cells: float(part[0]) for cells, part in parts.items()}, table)


@claim(
    "section-3.4-intervals",
    title="Prediction intervals narrow as eps grows",
    place="Section 3.4, Figures 2 and 3",
    statement=r"For constant $\sigma$ the 95% prediction intervals narrow as $\varepsilon$ grows.",
    method=r"The window sum is Gaussian, so (18) is its mean times $\chi^2_1$, and an interval's width is in "
    r"proportion to the exact mean. Simulations must agree that the standard deviation is $\sqrt{2}$ times the mean.",
    covers=_COVERS,
    recorded=Verdict.CONSISTENT,
    perturbed=Variant(r"They narrow by 2% each time that $\varepsilon$ doubles.", {"least": 0.02}),
)
def intervals(run: Run, *, least: float = 0) -> Finding:
    widths = {cells: 1 + _bias(cells) for cells in _WINDOWS}
    falls = dict(zip(_WINDOWS[1:], -np.diff(list(widths.values())) / list(widths.values())[:-1], strict=True))
    failures = [
        f"{window_label(cells)}: the width falls by {fall:.1%}." for cells, fall in falls.items() if not fall > least
    ]
    summary = (
        f"From ε = h to 4h the width falls by {1 - widths[_WINDOWS[-1]] / widths[_WINDOWS[0]]:.1%}, but only as the "
        "bias does. The predictor is no more stable: its standard deviation stays √2 times its mean."
    )
    cases = []
    for sigma in _SIGMAS:
        for cells, found in samples(sigma, run).items():
            mean, deviation = moments(found)
            cases.append((f"deviation / mean, {sigma}, {window_label(cells)}", deviation / mean, 2**0.5))
    return confirmed(_decided(failures, summary, widths), cases)
