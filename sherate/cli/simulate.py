"""`sherate simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sherate.cli import options


def command(
    sigma: options.Sigma,
    out: Annotated[Path, Option(help="The file to write: .npz, or .nc for NetCDF.")],
    reaction: options.Reaction = "0",
    nx: Annotated[int | None, Option(help="Cells along each side.  [default: 512, 64 or 16 by dimension]")] = None,
    t_end: Annotated[float, Option(help="The final time.")] = 1.0,
    dt: Annotated[
        float | None,
        Option(help="The longest step allowed.  [default: half the stability limit, or less for accuracy]"),
    ] = None,
    length: Annotated[float, Option(help="The length of each side.")] = 1.0,
    u0: options.Initial = "6",
    boundary: options.Boundary = "dirichlet",
    diffusivity: options.Diffusivity = "0.5",
    drift: options.Drift = "0",
    beta: options.Beta = None,
    correlation_length: Annotated[
        float | None, Option(help="Smooth noise with this length, in any dimension; 0 for independent cells.")
    ] = None,
    dim: options.Dim = 1,
    paths: Annotated[int, Option(help="Independent paths.")] = 1,
    frames: Annotated[
        int | None, Option(help="Frames to keep, evenly from 0 to the end.  [default: enough to estimate from]")
    ] = None,
    stride: Annotated[int, Option(help="Keep every S-th site.")] = 1,
    dtype: Annotated[str, Option(help="float64 or float32.")] = "float64",
    seed: options.Seed = 0,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> None:
    """Simulate the equation by the scheme (12). The defaults are the paper's model (11)."""
    from sherate.api.simulate import simulate
    from sherate.cli import console

    with console.showing_progress():
        field = simulate(
            sigma,
            out=out,
            reaction=reaction,
            nx=nx,
            t_end=t_end,
            dt=dt,
            length=length,
            u0=u0,
            boundary=boundary,
            diffusivity=diffusivity,
            drift=drift,
            beta=beta,
            correlation_length=correlation_length,
            dim=dim,
            paths=paths,
            frames=frames,
            stride=stride,
            dtype=dtype,
            rng=seed,
            threads=threads,
            overwrite=overwrite,
        )
    shape = [field.paths, field.frames, *field.frame_shape]
    assert field.provenance is not None
    if json:
        console.print_json({"out": out, "shape": shape, "settings": field.provenance.settings})
    else:
        console.say(f"Wrote u{shape} to {out}, in steps of dt = {field.provenance.dt:.6g} with seed {seed}.")
