import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sherate import InputError
from sherate.model.formula import parse
from sherate.model.sigma import as_sigma

TOKENS = [*"u+-*/()^,.;[]{}'\"\\:=<!~%@\n\x00 ", "**", "1", "0", "9" * 30, "1e308", "1j", "sin", "max", "pi", "lambda"]


@pytest.mark.parametrize(
    ("text", "value"),
    [("2^u", 8), ("-u**2", -9), ("1/2*u", 1.5), ("max(u, 1, 5)", 5), (" pi\n+ e", math.pi + math.e), ("pow(u, 2)", 9)],
)
def test_values(text, value):
    assert parse(text, ["u"], "sigma")(u=3) == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__('os').mkdir('ran')", "not allowed"),
        ("u.real", "not allowed"),
        ("[u for u in (1,)]", "not allowed"),
        ("2u", "not a formula"),
        ("", "not a formula"),
        ("x", "unknown name 'x'"),
        ("0,5", "has a comma"),
        ("9**9**9**9", "not a finite number"),
        ("1/0", "not a finite number"),
        ("sin(u, u)", "it takes 1"),
        ("u+" * 3000 + "u", "longer than"),
        ("-" * 200 + "u", "nested more than"),
        ("(" * 1000 + "u" + ")" * 1000, "not a formula"),
        ("+".join(["(" + "+".join(["u"] * 30) + ")"] * 30), "more than 500 parts"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_the_cause_in_one_line(text, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        parse(text, ["u"], "sigma")
    assert "\n" not in str(refusal.value)


@settings(max_examples=500)
@given(st.lists(st.sampled_from(TOKENS), max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_is_a_function_of_u_or_a_refusal(text):
    with contextlib.suppress(InputError):
        assert as_sigma(text)(np.arange(3.0)).shape == (3,)


def test_table_1():
    wave = lambda k: math.exp(math.sin(k * 0.7))  # noqa: E731
    expected = [0.1, 2, wave(4) / 8, wave(4) / 32 + 1, wave(0.8) / 8 + 1, wave(0.4) / 8, wave(13) / 8]
    assert [float(as_sigma(f"sigma{n}")(1.3)) for n in range(1, 8)] == pytest.approx(expected)
