"""Read a formula against an allow-list. Nothing in it is ever run as code."""

import ast
import math
import warnings
from collections.abc import Collection
from functools import reduce
from numbers import Real

from sherate._util.errors import InputError, require_finite
from sherate.model.expression import MAX_SIZE, OPERATIONS, Expression, TooLargeError, apply, number, variable

MAX_LENGTH = 4000
MAX_DEPTH = 100

Formula = str | float

_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
}
FUNCTIONS = {"abs": "absolute", "min": "minimum", "max": "maximum", "pow": "power", "atan": "arctan"} | {
    name: name for name in OPERATIONS if name not in {*_OPERATORS.values(), "absolute"}
}


class _FaultError(Exception):
    """What is wrong with a formula, and the remedy."""


def parse(formula: Formula, variables: Collection[str], what: str) -> Expression:
    """Read one formula in `variables`; `what` names it in errors."""
    first, *others = parse_list(formula, variables, what)
    if others:
        raise InputError(f"{what} {formula!r} has a comma; give one formula, with a point for decimals.")
    return first


def parse_list(formulas: Formula, variables: Collection[str], what: str) -> list[Expression]:
    """Read formulas separated by commas."""
    if isinstance(formulas, Real):
        return [number(require_finite(what, formulas))]
    if not isinstance(formulas, str):
        raise InputError(f"{what} is a {type(formulas).__name__}; give a number or a formula as text.")
    try:
        root = _syntax_tree(formulas)
        parts = root.elts if isinstance(root, ast.Tuple) and root.elts else [root]
        return [_expression(part, variables, 0) for part in parts]
    except _FaultError as fault:
        problem = str(fault)
    except TooLargeError:
        problem = f"has more than {MAX_SIZE} parts; shorten it"
    shown = formulas if len(formulas) <= 60 else f"{formulas[:57]}..."
    raise InputError(f"{what} {shown!r} {problem}.")


def _syntax_tree(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH:
        raise _FaultError(f"is longer than {MAX_LENGTH} characters; shorten it")
    if "#" in text:
        raise _FaultError("has a #; remove it")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(" ".join(text.replace("^", "**").split()), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise _FaultError("is not a formula; check its brackets, and write products with *, as in 2*sin(u)") from None


def _expression(node: ast.expr, variables: Collection[str], depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise _FaultError(f"is nested more than {MAX_DEPTH} deep; simplify it")

    def read(*children: ast.expr) -> list[Expression]:
        return [_expression(child, variables, depth + 1) for child in children]

    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            result = number(value if abs(value) < 1e308 else math.inf)
        case ast.Name(id=name) if name in variables:
            result = variable(name)
        case ast.Name(id=name) if name in _CONSTANTS:
            result = number(_CONSTANTS[name])
        case ast.Name(id=name):
            raise _FaultError(f"has the unknown name {name!r}; use {', '.join([*variables, *_CONSTANTS])}")
        case ast.UnaryOp(op=operator, operand=operand) if type(operator) in _OPERATORS:
            result = apply(_OPERATORS[type(operator)], *read(operand))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            result = apply(_OPERATORS[type(operator)], *read(left, right))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
            result = _call(name, read(*arguments))
        case _:
            raise _FaultError(f"has a part that is not allowed; use numbers, + - * / ** and {', '.join(FUNCTIONS)}")
    if result.is_number and not math.isfinite(result.value):
        raise _FaultError("has a part that is not a finite number; check its divisions, roots and powers")
    return result


def _call(name: str, arguments: list[Expression]) -> Expression:
    operation = FUNCTIONS[name]
    if operation in ("minimum", "maximum") and 2 < len(arguments) <= MAX_DEPTH // 10:
        return reduce(lambda left, right: apply(operation, left, right), arguments)
    if len(arguments) != OPERATIONS[operation].nin:
        raise _FaultError(f"gives {name} {len(arguments)} arguments; it takes {OPERATIONS[operation].nin}")
    return apply(operation, *arguments)
