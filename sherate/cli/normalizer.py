"""`sherate normalizer`."""

from typing import Annotated

from typer import Option

from sherate.cli import options


def command(
    h: Annotated[str, Option("--h", help="The step of L^h, such as 0.01, 2/512 or 2^-100.")],
    eps: Annotated[str, Option(help="The window's radius and duration, at least h^2.")],
    beta: Annotated[str | None, Option(help="Riesz noise |x-y|^-beta, 0 < beta < 1.  [default: white noise]")] = None,
    dim: options.Dim = 1,
    form: Annotated[str, Option(help="heat or bessel: two independent quadratures for the heat operator.")] = "heat",
    normalizer: options.Normalizer = "paper",
    t0: Annotated[str, Option(help="The window's start.")] = "0.25",
    stencil: options.Stencil = "forward",
    diffusivity: options.Diffusivity = "0.5",
    drift: options.Drift = "0",
    x0: Annotated[str, Option(help='The window\'s centre, such as 0.5 or "0.5, 0".')] = "0",
    digits: Annotated[int | None, Option(help="Give this many digits, up to 1000, from the closed form.")] = None,
    json: options.Json = False,
) -> None:
    """Compute the squared normalizer (7) or (9) of the predictor, with its error."""
    from sherate.cli import console
    from sherate.theory import normalizers

    with console.showing_progress():
        result = normalizers.normalizer(
            h,
            eps,
            beta=beta,
            dim=dim,
            form=form,
            normalizer=normalizer,
            t0=t0,
            stencil=stencil,
            diffusivity=diffusivity,
            drift=drift,
            x0=x0,
            digits=digits,
        )
    if json:
        console.print_json(result)
    else:
        value = result.decimal or f"{result.m_sq!r} +- {result.error:.1e}"
        console.say(f"m^2 = {value}  ({result.normalizer} normalizer, {result.method} form)")
