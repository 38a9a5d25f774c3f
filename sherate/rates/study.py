"""A rate study as independent pieces of work, which any executor may run, and their combination."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError, require_memory
from sherate._util.parallel import stop_if_abandoned
from sherate.model.equation import Equation
from sherate.model.grid import MAX_CELLS
from sherate.rates.exact import Normalization
from sherate.rates.fitting import exact_study, simulated_study
from sherate.rates.norms import Scores, node_sums
from sherate.rates.result import RateStudy as RateStudy
from sherate.rates.settings import LEAST_PATHS, resolve
from sherate.rates.settings import RateSettings as RateSettings

if TYPE_CHECKING:
    from sherate.rates.sampling import Sampler

DEFAULT_SECONDS = 30.0
MAX_SECONDS = 1e8  # three years of one core
_GROUPS, _LEAST_TORI, _BUNDLE_SITES = 32, 12, 2**15
_PILOT_SITES, _PILOT_SEED = 2**14, 2**64  # one pilot for every seed, so that all seeds estimate the same number


@dataclass(frozen=True)
class Plan:
    """Resolved settings, the number of pieces, and their estimated cost in seconds of one core.

    A torus `bundle` times as long stands for that many paths. Its longer calls let threads run side by side.
    """

    settings: RateSettings
    pieces: int = 1
    cost: float = 0.1
    bundle: int = 1

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.settings, self.pieces, self.cost, self.bundle)  # compiled code stays behind

    @cached_property
    def equation(self) -> Equation:
        return self.settings.equation()

    @cached_property
    def samplers(self) -> list[list["Sampler"]]:
        """[lattice, level]: each level on its own lattice, then on one twice as coarse."""
        from sherate.rates.direct import DirectFilter, DirectFunction  # these load the simulator
        from sherate.rates.isometry import Isometry

        settings = self.settings
        kind = Isometry if settings.route == "isometry" else DirectFunction if settings.estimator() else DirectFilter
        return [
            [kind(settings, self.equation, h, eps, factor, self.bundle) for _, h, eps in settings.steps()]
            for factor in (1, 2)
        ]

    def repeats(self, sampler: "Sampler") -> int:
        """Tori for each path. A cheap level has few independent anchors, and would be the noisiest of the fit."""
        return min(max(1, int(self.samplers[0][-1].cost / sampler.cost / 3 / sampler.coarsening)), 16)

    @cached_property
    def scores(self) -> Scores:
        sampler = Plan(self.settings).samplers[0][0] if self.bundle > 1 else self.samplers[0][0]
        paths = min(64, max(2, 4 * _PILOT_SITES // sampler.refinement.sites))
        return Scores.of(np.array([sampler.start(_PILOT_SEED, k)[0][sampler.refinement.anchors] for k in range(paths)]))


def plan(settings: RateSettings, *, seconds: float = DEFAULT_SECONDS) -> Plan:
    """Check `settings` and divide the work. Unless they fix the number of paths, it is about `seconds`' worth."""
    draft = Plan(resolve(settings))
    settings, equation = draft.settings, draft.equation
    if settings.route == "exact":
        return Plan(dataclasses.replace(settings, paths=None))
    samplers = [sampler for lattice in draft.samplers for sampler in lattice]
    remedy = "lower the last of the levels"
    if (sites := max(sampler.refinement.sites for sampler in samplers)) > MAX_CELLS:
        raise InputError(f"The finest level has {sites:.3g} sites, too many for memory; {remedy}.")
    each = sum(sampler.cost * draft.repeats(sampler) for sampler in samplers)
    paths = settings.paths or max(LEAST_PATHS, int(seconds / each))
    if paths * each > MAX_SECONDS:
        raise InputError(f"The study needs {paths * each:.2g} core-seconds, past the limit of 1e8; {remedy}, or paths.")
    require_memory("A path at the finest level", max(sampler.memory for sampler in samplers), remedy)
    equation.initial_frame(samplers[0].refinement.grid)
    alike = len({sampler.refinement.sites for sampler in samplers}) == 1 and not settings.estimator()
    bundle = max(1, min(paths // _LEAST_TORI, _BUNDLE_SITES // sites)) if alike and settings.dim == 1 else 1
    tori = -(-paths // bundle)
    pieces = min(tori, _GROUPS * min(math.ceil(paths * each / _GROUPS / 2), 256))
    return Plan(dataclasses.replace(settings, paths=paths), pieces, paths * each, bundle)


def run_piece(plan: Plan, index: int) -> dict[str, Array]:
    """Do one piece. The result depends on `plan` and `index` alone."""
    settings = plan.settings
    if settings.route == "exact":
        diffusivity = plan.equation.operator.heat_diffusivity or math.nan
        parts = [Normalization.of(settings, diffusivity, h, eps) for _, h, eps in settings.steps()]
        return {"norms": np.array([[part.norm(p) for part in parts] for p in settings.p])}

    def sums(sampler: "Sampler", level: int) -> Array:
        total = np.zeros(())
        for key in product(paths, [level], [sampler.coarsening], range(plan.repeats(sampler))):
            stop_if_abandoned()
            one = sampler.sample(*sampler.start(settings.seed, *key), plan.scores)
            columns = one.error, one.normalization, one.sigma_sq, one.raw, one.twin
            total = total + node_sums(plan.scores(one.u), columns, sampler.node_spacing)
        return total

    paths, levels = (
        range(index, -(-(settings.paths or 0) // plan.bundle), plan.pieces),
        [level for level, _, _ in settings.steps()],
    )
    with np.errstate(over="ignore", invalid="ignore"):
        totals = np.array([list(map(sums, samplers, levels)) for samplers in plan.samplers])
    if not np.isfinite(totals).all():
        raise InputError("sigma^2 overflows on the simulated field; give a sigma that grows no faster than u.")
    return {"sums": totals}


def combine(plan: Plan, pieces: Sequence[Mapping[str, Array]]) -> RateStudy:
    if plan.settings.route == "exact":
        return exact_study(plan.settings, plan.equation, pieces[0]["norms"])
    sums = np.array([piece["sums"] for piece in pieces])
    groups = np.array([sums[group::_GROUPS].sum(0) for group in range(min(_GROUPS, len(sums)))])
    return simulated_study(plan.settings, plan.equation, groups, plan.cost)
