"""A comparison as work for the runner. A piece is one replicate at one resolution, with every method on it."""

import dataclasses
import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from sherate._util.arrays import Array
from sherate._util.errors import InputError
from sherate._util.parallel import stop_if_abandoned
from sherate.api.estimate import estimate
from sherate.model.field import Field
from sherate.rates.compare.fields import Fields, first_paths, recorded
from sherate.rates.compare.methods import Curve, Method, as_curve, as_whole
from sherate.rates.compare.result import Comparison
from sherate.rates.compare.scores import Curves, Trial
from sherate.rates.settings import METHODS, RateSettings
from sherate.studies.work import Piece, Work, modules_of

_POINTS = 100  # values of u, at the midpoints of equal parts of the range
# A rough cost, for the progress bar alone.
_SECONDS_AN_ESTIMATE, _SECONDS_A_VALUE = 0.2, 5e-8


def estimator(name: str, method: str | Method) -> Method:
    """Return the method as `function(field, *, at)`."""
    if own := RateSettings(1, method=method).estimator():
        return as_whole(name, own)
    # The model is right by construction, so a rejection is a false alarm. It is counted, and the curve still scored.
    return lambda field, *, at: estimate(field, method=str(method), at=at, force=True, threads=1)


@dataclass(frozen=True)
class CompareWork(Work[Comparison]):
    """The pieces are numbered through the replicates of the first `nx`, then of the second, and so on."""

    fields: Fields
    methods: Mapping[str, str | Method]
    nx: tuple[int, ...]
    paths: tuple[int, ...]
    replicates: int
    u_range: tuple[float, float]
    seed: int

    @property
    def u(self) -> Array:
        return np.linspace(*self.u_range, 2 * _POINTS + 1)[1::2]

    def costs(self) -> Sequence[float]:
        def cost(nx: int) -> float:
            values = sum(self.paths) * nx ** (self.fields.model.dim + 2) * self.fields.t_end
            return len(self.methods) * (len(self.paths) * _SECONDS_AN_ESTIMATE + float(values) * _SECONDS_A_VALUE)

        return [cost(nx) for nx in self.nx for _ in range(self.replicates)]

    def run(self, index: int) -> Piece:
        """Each array is [method, number of paths, ...]. The smaller data sets are the first paths of the largest."""
        nx, replicate = self.nx[index // self.replicates], index % self.replicates
        rng = np.random.SeedSequence([self.seed, nx, replicate])
        with recorded(self.fields.simulated(nx, self.paths[-1], rng)) as field:
            runs = [[self._apply(name, first_paths(field, count)) for count in self.paths] for name in self.methods]
        return {key: np.array([[run[key] for run in row] for row in runs]) for key in runs[0][0]}

    def _apply(self, name: str, field: Field) -> dict[str, Any]:
        stop_if_abandoned()
        function, refusal = estimator(name, self.methods[name]), ""
        start = time.thread_time()
        try:
            returned = function(field, at=self.u)
        except InputError as error:  # a field that is too small for one method need not end the others' runs
            returned, refusal = np.full(_POINTS, np.nan), str(error)
        except Exception as error:
            if self.methods[name] in METHODS:  # a fault of ours, for which the traceback is needed
                raise
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise InputError(
                f"method {name!r} raised {error!r} at line {place.lineno} of {place.filename}; mend it and run again."
            ) from error
        seconds = time.thread_time() - start
        return as_curve(name, returned, self.u)._asdict() | {"seconds": seconds, "refusal": refusal}

    def combine(self, pieces: Sequence[Piece]) -> Comparison:
        curves = {}
        trials = product(enumerate(self.methods), enumerate(self.nx), enumerate(self.paths))
        for (row, name), (block, nx), (column, paths) in trials:
            own = pieces[block * self.replicates : (block + 1) * self.replicates]
            arrays = {key: np.array([piece[key][row, column] for piece in own]) for key in (*Curve._fields, "seconds")}
            refusal = next(filter(None, (str(piece["refusal"][row, column]) for piece in own)), "")
            curves[Trial(name, nx, paths)] = Curves(**arrays, refusal=refusal)
        return Comparison.of(self.settings(), self.u, self.fields.model.sigma(self.u) ** 2, curves)

    def settings(self) -> dict[str, Any]:
        fields = self.fields
        model = {**fields.model.arguments, "sigma": fields.model.sigma.label}
        sizes = {"nx": self.nx, "paths": self.paths, "replicates": self.replicates, "refine": fields.refine}
        domain = {"u0": fields.u0, "boundary": fields.boundary, "t_end": fields.t_end, "u_range": self.u_range}
        return model | {"methods": tuple(self.methods)} | sizes | domain | {"seed": self.seed}

    def identity(self) -> object | None:
        given = *self.methods.values(), *self.fields.model.arguments.values(), self.fields.u0
        return None if any(map(callable, given)) else (self.settings(), self.methods)

    def modules(self) -> Sequence[str]:
        return modules_of(self.methods.values())

    def trial(self) -> Piece:
        own = {name: method for name, method in self.methods.items() if modules_of([method])}
        piece = dataclasses.replace(self, methods=own, paths=self.paths[:1]).run(0)
        return {key: piece[key] for key in Curve._fields}
