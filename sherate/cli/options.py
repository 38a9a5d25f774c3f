"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else on standard output.")]
Seed = Annotated[int, Option(help="Seed of the random numbers.")]
Threads = Annotated[int | None, Option(help="Threads to use; results do not depend on it.  [default: all cores]")]
Folder = Annotated[Path, Option("--out", help="Folder for the report and the results.")]
Sigma = Annotated[str, Option(help='A formula in u, such as "0.5+1/(1+u**2)", or sigma1 ... sigma7.')]
Beta = Annotated[float | None, Option(help="Riesz noise |x-y|^-beta, 0 < beta < 1.  [default: white noise]")]
Dim = Annotated[int, Option(help="Dimension of space: 1, 2 or 3.")]
Diffusivity = Annotated[
    str, Option(help='The a of (2): a formula in x, y, z, t, or a matrix such as "1, 0.2; 0.2, 0.5".')
]
Drift = Annotated[str, Option(help='The b of (2): a formula in x, y, z, t, or a vector such as "1, -y".')]
Initial = Annotated[str, Option("--u0", help="Initial value: a formula in x, y, z.")]
Normalizer = Annotated[str, Option(help="paper: (7) or (9); simple: that of (16); exact: the second moment.")]
Stencil = Annotated[str, Option(help="forward, as in (3), or centred, as in (17).")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that this command did not write.")]
Figures = Annotated[str, Option(help="The figures' format: png, or pdf or svg at a journal's column width.")]
Reaction = Annotated[str, Option(help='A reaction or source: a formula in u, x, y, z, t, such as "u-u**3".')]
Boundary = Annotated[str, Option(help="dirichlet (u = 0), neumann or periodic.")]
Scheduler = Annotated[
    str | None, Option(help="The address of a Dask scheduler to send the work to.  [default: local threads]")
]
