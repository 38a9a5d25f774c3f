"""The model that the simulator runs, the theory analyses and the estimator returns:

    du/dt = sum a_ij d_i d_j u + sum b_i d_i u + f(u, x, t) + sigma(u) W'.

a is the diffusivity and b the drift, which make the operator of (2). f is the reaction, which the paper does not have.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from types import MappingProxyType
from typing import Any, TypeAlias

from sherate._util.errors import InputError
from sherate.model.expression import Expression, number
from sherate.model.formula import Formula, parse
from sherate.model.grid import AXIS_NAMES
from sherate.model.noise import Noise, ScaleFree, noise_of
from sherate.model.operator import Coefficients, Operator
from sherate.model.sigma import Sigma, SigmaLike, as_sigma


@dataclass(frozen=True, init=False, repr=False)
class Model:
    """A stochastic heat equation: its operator, reaction, sigma and noise.

    Parameters
    ----------
    sigma
        A formula in u, a number, "sigma1" ... "sigma7" of the paper's Table 1, or a Python function.
    reaction
        A formula in u, x, y, z and t, such as "u - u**3".
    diffusivity, drift
        The a and b of (2), as formulas in x, y, z and t. A matrix is "1, 0.2; 0.2, 0.5" or nested lists.
    beta
        Riesz noise, with covariance |x - y|^-beta for 0 < beta < 1.
    correlation_length
        Smooth noise, whose covariance is proportional to exp(-r^2 / (2 l^2)) and integrates to 1. A length of 0 is
        noise that is independent from cell to cell. With neither this nor `beta` the noise is white, on a line.
    dim
        The dimension of space: 1, 2 or 3.

    Attributes
    ----------
    sigma, reaction
        Functions of arrays: `model.sigma(u)` and `model.reaction(u=u, x=x, t=t)`.
    operator, noise
        The parsed coefficients, and a `White`, `Riesz` or `ShortRange` noise.
    arguments
        What the model was made from, so that `Model(**model.arguments)` equals it.

    Examples
    --------
    >>> import sherate
    >>> allen_cahn = sherate.Model(0.6, reaction="u - u**3")
    >>> float(allen_cahn.reaction(u=2.0))
    -6.0
    >>> allen_cahn.replace(beta=0.5)
    Model(0.6, reaction='u - u**3', beta=0.5)
    """

    sigma: Sigma
    reaction: Expression
    operator: Operator
    noise: Noise
    arguments: Mapping[str, Any] = field(compare=False)

    def __init__(
        self,
        sigma: SigmaLike,
        *,
        reaction: Formula = 0,
        diffusivity: Coefficients = 0.5,
        drift: Coefficients = 0,
        beta: float | None = None,
        correlation_length: float | None = None,
        dim: int = 1,
    ) -> None:
        noise = noise_of(beta, dim, correlation_length)
        arguments: dict[str, Any] = {"sigma": sigma, "reaction": reaction, "diffusivity": diffusivity, "drift": drift}
        arguments |= {"beta": beta, "correlation_length": correlation_length, "dim": noise.dim}
        vars(self).update(
            sigma=as_sigma(sigma),
            reaction=parse(reaction, ["u", *AXIS_NAMES[: noise.dim], "t"], "reaction"),
            operator=Operator.parse(diffusivity, drift, dim=noise.dim),
            noise=noise,
            arguments=MappingProxyType(arguments),
        )

    def __repr__(self) -> str:
        named = [f"{name}={value!r}" for name, value in _changed(self.arguments).items()]
        return f"Model({', '.join([repr(self.arguments['sigma']), *named])})"

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Model, **self.arguments), ()

    @property
    def dim(self) -> int:
        return self.noise.dim

    @property
    def has_reaction(self) -> bool:
        return self.reaction != number(0)

    @property
    def has_papers_noise(self) -> bool:
        """Whether the noise is scale-free, with a solution that is a function: Riesz, or white on the line."""
        return isinstance(self.noise, ScaleFree) and self.noise.exponent < 2

    def replace(self, **changes: Any) -> "Model":
        """Return the model with some of its arguments changed."""
        return Model(**{**self.arguments, **changes})

    def require_same(self, **parts: Any) -> None:
        """Refuse any of the arguments `parts` that contradicts this model."""
        for name, value in parts.items():
            if self.replace(**{name: value}) != self:
                raise InputError(f"{name} was given beside a Model that has its own; use model.replace({name}=...).")

    def require_linear(self, user: str) -> None:
        """Refuse a reaction on behalf of `user`, whose formulas assume Lu = sigma(u) W'."""
        if self.has_reaction:
            raise InputError(
                f"{user} is for the linear equation Lu = sigma(u) W', and this model has the reaction "
                f"{self.arguments['reaction']!r}; leave the reaction out, or use sherate estimate, which fits one."
            )

    def require_scale_free(self, user: str) -> ScaleFree:
        """Return the noise if the paper treats it, and otherwise refuse it on behalf of `user`."""
        if not isinstance(self.noise, ScaleFree) or not self.has_papers_noise:
            raise InputError(f"{user} is for white or Riesz noise, as the paper is; leave out the correlation length.")
        return self.noise


ModelLike: TypeAlias = Model | SigmaLike

DEFAULTS: Mapping[str, Any] = Model.__init__.__kwdefaults__ or {}


def as_model(sigma: ModelLike, **parts: Any) -> Model:
    """The model of a public function that takes either a `Model`, or sigma and the model's other arguments."""
    return require_model(sigma, **parts) if isinstance(sigma, Model) else Model(sigma, **given(parts))


def require_model(model: object, **parts: Any) -> Model:
    """Return `model`, unless one of the arguments beside it contradicts it."""
    if not isinstance(model, Model):
        raise InputError(f"model is a {type(model).__name__}; give a sherate.Model.")
    model.require_same(**given(parts))
    return model


def given(parts: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that the caller gave. None stands for one that was left out."""
    return {name: value for name, value in parts.items() if value is not None}


def _changed(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments that are not at their defaults."""
    return {
        name: arguments[name]
        for name, default in DEFAULTS.items()
        if name in arguments and not (isinstance(arguments[name], int | float | None) and arguments[name] == default)
    }
