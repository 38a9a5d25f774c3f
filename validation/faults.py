"""Mathematical faults that `sherate verify` must catch, and a way to run the command with one of them planted.

    python -m validation.faults FAULT [ARGUMENTS OF sherate verify]

A fault wraps one function, found by its name, for the life of the process. No file is changed. If the function is gone,
or is never called, the process ends with the status `NOT_PLANTED`, so a fault cannot go stale in silence.
"""

import dataclasses
import functools
import inspect
import math
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module

import numpy as np

NOT_PLANTED = 70


@dataclass(frozen=True)
class Fault:
    """`wrong(sound, *arguments)` takes the place of the function `target`. Each of the claims `caught_by` must fail."""

    target: str
    wrong: Callable
    caught_by: tuple[str, ...]


def result(change):
    """The function's result goes through `change`."""
    return lambda sound, *args, **kwargs: change(sound(*args, **kwargs))


def argument(name, change):
    """The function's argument `name` goes through `change`."""

    def wrong(sound, *args, **kwargs):
        call = inspect.signature(sound).bind(*args, **kwargs)
        call.apply_defaults()
        call.arguments[name] = change(call.arguments[name])
        return sound(*call.args, **call.kwargs)

    return wrong


def times(factor):
    return lambda value: factor * value


def scaled_field(name, factor):
    return lambda record: dataclasses.replace(record, **{name: factor * getattr(record, name)})


def scaled_taps(difference, factor):
    return dataclasses.replace(difference, taps={offset: factor * tap for offset, tap in difference.taps.items()})


def simulated(name, change):
    """The simulator alone gets another model, whose argument `name` went through `change`."""

    def changed(equation):
        return dataclasses.replace(
            equation, model=equation.model.replace(**{name: change(equation.model.arguments[name])})
        )

    return argument("equation", changed)


def mixed_derivative_negated(sound, i=0, j=0, **options):
    return scaled_taps(sound(i, j, **options), 1 if i == j else -1)


def drift_negated(terms):
    return [(coefficient, scaled_taps(term, -1 if term.order == 1 else 1)) for coefficient, term in terms]


def sigma_after_the_step(sound, solution, dt, steps, noise, out=None, every=0, due=0):
    """Take one step at a time, and rescale its noise from sigma before the step to sigma after it."""
    scheme = solution.scheme
    inner, sigma = (slice(1, -1),) * scheme.grid.dim, scheme.equation.sigma
    if sigma.constant is not None:
        sound(solution, dt, steps, noise, out, every, due)
        return
    for step in range(1, steps + 1):
        before = solution.frame.copy()
        drifted = before + dt * scheme.equation.operator.difference(scheme.grid.axes, solution.t).apply(before)
        sound(solution, dt, 1, noise if scheme.draws_its_noise else noise[step - 1 : step])
        after = solution.frame
        after[inner] = (drifted + (after - drifted) * sigma(after) / sigma(before))[inner]
        if out is not None and step >= due and (step - due) % every == 0:
            out[(step - due) // every][solution.layout.visible] = after


def every_frame_twice(batches):
    return (np.repeat(rows, 2, axis=0) for rows in batches)


def cross_term_dropped(parts):
    m_sq, deficit, cross, remainder = parts
    return m_sq, deficit, dataclasses.replace(cross, value=0.0), remainder


def always_consistent(judgement):
    return dataclasses.replace(judgement, verdict=type(judgement.verdict).CONSISTENT)


FILTER, SIMULATOR = ("lattice-filter",), ("simulator-increments",)
SPATIAL_PART, SCHEME = "model.filter:Differenced.apply", "simulation.scheme:Scheme.__init__"
WINDOW = "estimation.window.window:"
FAULTS = {
    # L^h and the window
    "spatial-part-5%-high": Fault(SPATIAL_PART, result(times(1.05)), FILTER),
    "spatial-part-doubled": Fault(SPATIAL_PART, result(times(2.0)), ("theorem-2.1", "theorem-2.3-repaired")),
    "mixed-derivative-sign": Fault("numerics.differences:second_difference", mixed_derivative_negated, FILTER),
    "drift-sign": Fault("model.operator:Operator.terms", result(drift_negated), FILTER + SIMULATOR),
    "stencil-always-centred": Fault(WINDOW + "Window.filter", argument("stencil", lambda _: "centred"), FILTER),
    "window-20%-short": Fault(WINDOW + "Window.duration", result(times(0.8)), (*FILTER, "theorem-2.3-repaired")),
    "window-1%-narrow": Fault(WINDOW + "ball_weights", argument("radius", times(0.99)), FILTER),
    "time-step-halved": Fault(WINDOW + "Window.lag", result(lambda lag: lag // 2), FILTER),
    "window-sums-1%-high": Fault("estimation.window.filtering:FilterPass.feed", argument("block", times(1.01)), FILTER),
    # The simulator
    "noise-variance-3%-high": Fault(
        "simulation.scheme:Solution.__init__", argument("sign", times(math.sqrt(1.03))), SIMULATOR
    ),
    "noise-variance-3%-low": Fault(
        "simulation.scheme:Solution.__init__", argument("sign", times(math.sqrt(0.97))), SIMULATOR
    ),
    "simulated-beta-times-0.8": Fault(SCHEME, simulated("beta", lambda beta: beta and 0.8 * beta), SIMULATOR),
    "simulated-a-5%-high": Fault(SCHEME, simulated("diffusivity", lambda a: 0.525 if a == 0.5 else a), SIMULATOR),
    "sigma-after-the-step": Fault("simulation.scheme:Solution.advance", sigma_after_the_step, SIMULATOR),
    "riesz-noise-used-twice": Fault("simulation.coloured:coloured_rows", result(every_frame_twice), SIMULATOR),
    # The exact formulas
    "normalizer-1%-high": Fault(
        "theory.moments:moments_of", result(scaled_field("m_sq", 1.01)), (*FILTER, "theorem-2.3")
    ),
    "exact-bias-1%-low": Fault("theory.moments:moments_of", result(scaled_field("paper_bias", 0.99)), FILTER),
    "cross-term-dropped": Fault("theory.bessel_form:bessel_parts", result(cross_term_dropped), FILTER),
    "riesz-spectrum-1%-high": Fault("model.noise:Riesz.radial_constant", result(times(1.01)), FILTER),
    "lattice-variance-1%-high": Fault("theory.lattice:filter_variance", result(times(1.01)), FILTER),
    # The limit formula and the exponents
    "limit-variance-20%-high": Fault("theory.limit:variance_rate", result(times(1.2)), ("limit-formula",)),
    "sharp-exponent-2%-high": Fault("theory.exponents:smoothing_exponent", result(times(1.02)), ("sharp-rates",)),
    "claimed-exponent-1%-low": Fault("theory.exponents:claimed_exponent", result(times(0.99)), ("choice-of-rho",)),
    # The judge
    "every-rate-consistent": Fault("stats.verdict:judge", result(always_consistent), ("bound-u2",)),
}


def plant(fault: Fault) -> list[None]:
    """Put the wrong function wherever the sound one is bound. The list that is returned grows with each call."""
    import_module("sherate.paper.ledger").ledger()
    module, _, path = f"sherate.{fault.target}".partition(":")
    owner_name, _, name = path.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{owner_name}")
    member, calls = inspect.getattr_static(owner, name), []
    is_property = isinstance(member, property)
    sound = member.fget if is_property else member

    @functools.wraps(sound)
    def wrong(*args, **kwargs):
        calls.append(None)
        return fault.wrong(sound, *args, **kwargs)

    for holder in [owner, *(loaded for key, loaded in list(sys.modules.items()) if key.startswith("sherate."))]:
        if vars(holder).get(name) is member:
            setattr(holder, name, property(wrong) if is_property else wrong)
    return calls


def main() -> None:
    name, *arguments = sys.argv[1:]
    try:
        calls = plant(FAULTS[name])
    except (ImportError, AttributeError) as error:
        print(f"{name} no longer applies: {error}", file=sys.stderr)
        sys.exit(NOT_PLANTED)
    sys.argv = ["sherate", "verify", *arguments]
    try:
        import_module("sherate.cli.main").main()
    finally:
        if not calls:
            print(f"{name} no longer applies: {FAULTS[name].target} was never called.", file=sys.stderr)
            sys.exit(NOT_PLANTED)


if __name__ == "__main__":
    main()
