"""`sherate rate`."""

from os import PathLike
from pathlib import Path
from typing import Any

from sherate._util.arrays import Seed
from sherate._util.evidence import Page
from sherate._util.parallel import thread_count
from sherate._util.seeds import root_seed
from sherate.io.results import result_record, write_result
from sherate.model.sigma import SigmaLike
from sherate.rates.study import RateSettings, RateStudy, plan
from sherate.report.rates import exponent_table, rate_section
from sherate.studies.runner import run_plans


def rate(
    sigma: SigmaLike,
    *,
    out: str | PathLike[str] | None = None,
    rng: Seed = 0,
    threads: int | None = None,
    **settings: Any,
) -> RateStudy:
    """Measure the exponent in h of an estimator's L^p error. `settings` are those of `sherate.RateSettings`.

    With `out`, that folder gets a report, result.json and the finished pieces, from which the same call resumes.
    """
    planned, threads = plan(RateSettings(sigma, seed=root_seed(rng), **settings)), thread_count(threads)
    if out is None:
        return run_plans([planned], threads=threads)[0]
    from sherate.report.pages import require_output_folder, write_report

    folder, resolved = Path(out), planned.settings
    require_output_folder(folder)
    (study,) = run_plans([planned], folder=folder, threads=threads)
    write_result(folder / "result.json", rate_record(study))
    summary = "How fast the estimate of $\\sigma^2$ converges as $h \\to 0$, beside the exponent that the paper claims."
    write_report(Page("Rate study", summary, [rate_section(study)], exponent_table(study), seed=resolved.seed), folder)
    return study


def rate_record(study: RateStudy) -> dict[str, Any]:
    return result_record("rate", study.record(), settings=study.settings.described(), seed=study.settings.seed)
