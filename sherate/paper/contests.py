"""The local method against the paper's predictor, on one sigma of Table 1."""

import math
from dataclasses import dataclass

from sherate._util.errors import InputError
from sherate.paper.experiment import WINDOWS, Cells, window_label
from sherate.rates.compare.result import Comparison

H_CELLS = 2  # the finest h of the paper's experiments


def windows_of(sigma: str) -> list[Cells]:
    return [cells for cells in WINDOWS[sigma] if cells[0] == H_CELLS]


@dataclass(frozen=True)
class Contest:
    """Mean errors in sigma^2 over the part of 0 <= u <= 4 that both methods reach, which is the share `reached`.

    `window` is the (h, eps), in cells, that served the paper's predictor best. `covered` is the share of that range in
    which the local method's pointwise band holds the truth. `diffusivity` and `verdict` are the local method's too.
    """

    sigma: str
    window: Cells
    paper_error: float
    local_error: float
    reached: float
    covered: float
    diffusivity: float | None
    verdict: str

    @classmethod
    def of(cls, sigma: str, comparison: Comparison) -> "Contest":
        """From a comparison of "local" and each window, by its label, on one data set."""
        scores = {one.method: one for one in comparison.scores}
        for one in comparison.scores:
            if not one.curves.complete:
                raise InputError(f"For {sigma}, the method {one.method!r} gave no curve. {one.curves.refusal}")
        error, window = min((scores[window_label(cells)].absolute_error, cells) for cells in windows_of(sigma))
        local = scores["local"]
        diffusivity = float(local.curves.diffusivity[0])
        return cls(
            sigma,
            window,
            error,
            local.absolute_error,
            float(comparison.reached.mean()),
            local.coverage,
            None if math.isnan(diffusivity) else diffusivity,
            "rejected" if local.curves.rejected[0] else "fits",
        )
