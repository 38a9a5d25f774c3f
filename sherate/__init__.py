"""Verify, measure and improve estimators of sigma(u) in Lu = sigma(u) W'."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sherate.core.errors import BlowUpError as BlowUpError
    from sherate.core.errors import InputError as InputError
    from sherate.core.evidence import Verdict as Verdict
    from sherate.estimation.predictor import Prediction as Prediction
    from sherate.estimation.predictor import predict as predict
    from sherate.estimation.result import Estimate as Estimate
    from sherate.files.fields import as_field as as_field
    from sherate.files.fields import read_field as read_field
    from sherate.files.fields import write_field as write_field
    from sherate.model.field import Field as Field
    from sherate.numerics.differences import Difference as Difference
    from sherate.numerics.differences import first_difference as first_difference
    from sherate.numerics.differences import second_difference as second_difference
    from sherate.numerics.regression import Regression as Regression
    from sherate.numerics.regression import regress as regress
    from sherate.rates.result import RateStudy as RateStudy
    from sherate.rates.settings import RateSettings as RateSettings
    from sherate.simulation.ensemble import stream as stream
    from sherate.workflows.estimates import estimate as estimate
    from sherate.workflows.estimators import compare_estimators as compare_estimators
    from sherate.workflows.normalizers import fundamental_solution as fundamental_solution
    from sherate.workflows.normalizers import initial_term as initial_term
    from sherate.workflows.normalizers import normalizer as normalizer
    from sherate.workflows.rates import rate as rate
    from sherate.workflows.reproductions import Reproduction as Reproduction
    from sherate.workflows.reproductions import reproduce as reproduce
    from sherate.workflows.simulations import simulate as simulate
    from sherate.workflows.studies import StudyResult as StudyResult
    from sherate.workflows.studies import run_study as run_study
    from sherate.workflows.studies import study_cost as study_cost
    from sherate.workflows.verification import Verification as Verification
    from sherate.workflows.verification import verify as verify

# Loaded on first use, so that importing the package costs no NumPy, Numba or Matplotlib.
_HOMES = {
    "BlowUpError": "core.errors",
    "InputError": "core.errors",
    "Verdict": "core.evidence",
    "Prediction": "estimation.predictor",
    "predict": "estimation.predictor",
    "Estimate": "estimation.result",
    "read_field": "files.fields",
    "write_field": "files.fields",
    "as_field": "files.fields",
    "Field": "model.field",
    "Difference": "numerics.differences",
    "first_difference": "numerics.differences",
    "second_difference": "numerics.differences",
    "Regression": "numerics.regression",
    "regress": "numerics.regression",
    "RateStudy": "rates.result",
    "RateSettings": "rates.settings",
    "stream": "simulation.ensemble",
    "estimate": "workflows.estimates",
    "compare_estimators": "workflows.estimators",
    "normalizer": "workflows.normalizers",
    "fundamental_solution": "workflows.normalizers",
    "initial_term": "workflows.normalizers",
    "rate": "workflows.rates",
    "reproduce": "workflows.reproductions",
    "Reproduction": "workflows.reproductions",
    "simulate": "workflows.simulations",
    "run_study": "workflows.studies",
    "study_cost": "workflows.studies",
    "StudyResult": "workflows.studies",
    "verify": "workflows.verification",
    "Verification": "workflows.verification",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'sherate' has no attribute {name!r}")
    return getattr(import_module(f"sherate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
