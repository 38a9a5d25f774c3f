"""How often `sherate.estimate` is wrong on the random fields of `complications`.

python -m validation.accuracy FIRST STOP FILE      adds a line of JSON to FILE for each seed that it lacks
python -m validation.accuracy FILE                 prints the tables
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import xarray as xr

import sherate
from validation.complications import COMPLICATIONS, draw, make

CLEARLY = 0.01  # the truth is clearly outside a band if it is more than this share beyond it


def run(recipe, u, x, **options):
    """Estimate from the bare values and positions."""
    axes = {"time": recipe.dt * np.arange(len(u)), **dict.fromkeys("xy"[: recipe.dim], x)}
    return sherate.estimate(xr.DataArray(u, axes), threads=1, **options)


def score(recipe, u, x):
    """One field's line. The curve is forced, so that a rejection can be judged too."""
    began = time.process_time()
    result = run(recipe, u, x, force=True)
    line = {"seed": recipe.seed, "dim": recipe.dim, "courant": recipe.courant, "values": u.size, "sigma": recipe.sigma}
    line |= {"extras": list(recipe.extras), "fits": result.fits, "seconds": time.process_time() - began}
    line["failed"] = [finding.name for finding in result.model_check.findings if not finding.passed]
    known = ~np.isnan(result.sigma_sq)
    at, truth = result.u[known], recipe.sigma_sq(result.u[known])
    lengths = np.gradient(at)
    low, high = np.nanquantile(
        u.ravel()[::7] if "offsets" not in recipe.extras else (u - np.nanmean(u, 0) + np.nanmean(u)).ravel()[::7],
        [0.05, 0.95],
    )
    central = (low <= at) & (at <= high)
    above, below = (
        truth > result.simultaneous_upper[known] * (1 + CLEARLY),
        truth < result.simultaneous_lower[known] / (1 + CLEARLY),
    )
    line |= {
        "outside": np.average(above | below, weights=lengths),
        "covered": np.mean((result.lower[known] <= truth) & (truth <= result.upper[known])),
        "error": np.average(np.abs(result.sigma_sq[known] / truth - 1), weights=lengths * central + 1e-12),
        "half_width": np.median(np.log(result.upper / result.sigma_sq)[known]),
        "p_value": result.constant_p_value,
        "holds_a": bool(result.diffusivity_interval[0] <= recipe.diffusivity <= result.diffusivity_interval[1]),
        "noise": result.noise.kind,
        "reaction": result.reaction is not None,
        "profile": result.diffusivity_profile is not None,
    }
    if (found := result.reaction) and "reaction" in recipe.extras:
        truth = recipe.reaction(at)
        line["reaction_covered"] = np.mean((found.lower[known] <= truth) & (truth <= found.upper[known]))
    return line


def trial(seed):
    recipe = draw(seed)
    return score(recipe, *make(recipe))


def tables(lines):
    """The measures in all, and by kind of field, as Markdown."""

    def share(name, flags):
        return f"| {name} | {sum(flags)} of {len(flags)} ({np.mean(flags):.1%}) |"

    fitting = [line for line in lines if line["fits"]]
    reactions = [line["reaction_covered"] for line in fitting if "reaction_covered" in line]
    kinds = {"Riesz": "Riesz", "short range": "short-range"}
    rows = [
        "| Measure | Result |\n|---|---|",
        share("Accepted, and clearly wrong", [line["fits"] and line["outside"] > 0.1 for line in lines]),
        share(
            "Constant sigma called varying", [line["p_value"] < 0.01 for line in fitting if line["sigma"] == "constant"]
        ),
        share("Accepted, and within 4%", [line["fits"] and line["error"] < 0.04 for line in lines]),
        share("Rejected", [not line["fits"] for line in lines]),
        share("Intervals that hold the diffusivity", [line["holds_a"] for line in fitting]),
        share(
            "Kind of noise right",
            [
                line["noise"] == next((kinds[one] for one in line["extras"] if one in kinds), "white")
                for line in fitting
            ],
        ),
        share("Reactions found", [line["reaction"] for line in fitting if "reaction" in line["extras"]]),
        share("Reactions invented", [line["reaction"] for line in fitting if "reaction" not in line["extras"]]),
        share("Profiles found", [line["profile"] for line in fitting if "profile" in line["extras"]]),
        share("Profiles invented", [line["profile"] for line in fitting if "profile" not in line["extras"]]),
        f"| Coverage of the reaction's band | {np.mean(reactions or [np.nan]):.1%} |",
        "\n| Fields | Number | Rejected | Pointwise coverage | Median error | Within 4% |\n|---|--:|--:|--:|--:|--:|",
    ]
    groups = {"all": lines, "line": [line for line in lines if line["dim"] == 1]}
    groups["plane, c < 2"] = [line for line in lines if line["dim"] == 2 and line["courant"] < 2]
    groups["plane, c > 2"] = [line for line in lines if line["dim"] == 2 and line["courant"] >= 2]
    groups["no complication"] = [line for line in lines if not line["extras"]]
    groups |= {name: [line for line in lines if name in line["extras"]] for name in COMPLICATIONS}
    for name, group in groups.items():
        if accepted := [line for line in group if line["fits"]]:
            covered, errors = ([line[key] for line in accepted] for key in ("covered", "error"))
            coverage = f"{np.mean(covered):.1%} ± {np.std(covered) / np.sqrt(len(covered)):.1%}"
            within = np.sum(np.array(errors) < 0.04) / len(group)
            rows.append(
                f"| {name} | {len(group)} | {len(group) - len(accepted)} | {coverage} | "
                f"{np.median(errors):.1%} | {within:.0%} |"
            )
    return "\n".join(rows)


def main(*arguments):
    *seeds, file = arguments
    Path(file).touch()
    lines = [json.loads(line) for line in Path(file).read_text().splitlines()]
    for seed in sorted(set(range(*map(int, seeds or [0]))) - {line["seed"] for line in lines}):
        lines.append(trial(seed))
        with Path(file).open("a") as output:
            print(json.dumps(lines[-1]), file=output)
    print(tables(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
