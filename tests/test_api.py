"""The public names say what they take and return, and the reference page follows them."""

import doctest
import inspect
import re
import typing

import pytest

from docs import make_api

EXPORTS = make_api.exports()
FUNCTIONS = [name for name, thing in EXPORTS.items() if inspect.isfunction(thing)]


def own_types(annotation):
    if inspect.isclass(annotation) and annotation.__module__.startswith("sherate"):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from own_types(argument)


def test_every_export_is_described():
    assert [name for name, thing in EXPORTS.items() if not thing.__doc__ or thing.__doc__.startswith(f"{name}(")] == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_shows_its_arguments_and_exports_its_result(name):
    function = EXPORTS[name]
    signature, text = inspect.signature(function), inspect.getdoc(function)
    assert all(one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL) for one in signature.parameters.values())
    assert {"Parameters", "Returns", "Examples"} <= set(re.findall(r"(?m)^(\w+)\n---", text))
    assert [parameter for parameter in signature.parameters if not re.search(rf"\b{parameter}\b", text)] == []
    assert set(own_types(typing.get_type_hints(function)["return"])) <= set(EXPORTS.values())


@pytest.mark.parametrize("name", [name for name, thing in EXPORTS.items() if ">>>" in (thing.__doc__ or "")])
def test_a_docstrings_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(EXPORTS[name]), {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    assert failed == 0 < attempted


def test_the_reference_page_is_current():
    assert make_api.PAGE.read_text(encoding="utf-8") == make_api.page(), "run python docs/make_api.py"
