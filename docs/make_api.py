"""Write api.md from the docstrings of everything that sherate exports: `python docs/make_api.py`."""

import inspect
import re
import textwrap
from pathlib import Path

import sherate
import sherate.testing

PAGE = Path(__file__).with_name("api.md")
OPENING = """# Python reference

This page lists everything that `import sherate` and `sherate.testing` export. `python docs/make_api.py` makes it from
the docstrings, which `help()` shows too. Their examples run as tests. `sherate.__version__` is the installed version.
"""


def exports():
    """Each public function and class, by name."""
    found = {name: getattr(module, name) for module in (sherate, sherate.testing) for name in module.__all__}
    return {name: found[name] for name in sorted(found, key=str.lower) if callable(found[name])}


def signature(name, function):
    bare = inspect.signature(function)
    parameters = [one.replace(annotation=one.empty) for one in bare.parameters.values()]
    prefix = "sherate" if name in sherate.__all__ else "sherate.testing"
    text = f"{prefix}.{name}{bare.replace(parameters=parameters, return_annotation=bare.empty)}"
    return "```text\n" + textwrap.fill(text, 110, subsequent_indent="    ", break_on_hyphens=False) + "\n```"


def prose(text):
    """Escape what Markdown would take for emphasis or a tag, outside code and indented formulas."""
    parts = re.split(r"(`[^`]*`|^ {4}.*$)", text, flags=re.MULTILINE)
    return "".join(part if number % 2 else re.sub(r"([*<])", r"\\\1", part) for number, part in enumerate(parts))


def section(heading, body):
    if heading == "Examples":
        return f"```pycon\n{body}\n```"
    if heading == "Notes":
        return prose(body)
    entries = [entry.partition("\n") for entry in re.split(r"\n(?=\S)", body)]
    lines = [f"- `{term}`: {prose(' '.join(meaning.split()))}".removesuffix(": ") for term, _, meaning in entries]
    return f"**{heading}**\n\n" + "\n".join(lines)


def entry(name, thing):
    summary, *rest = re.split(r"\n(\w[\w ]*)\n-{3,}\n", inspect.getdoc(thing))
    parts = [f"### {name}"]
    if inspect.isfunction(thing) or "Parameters" in rest:
        parts.append(signature(name, thing))
    parts.append(prose(summary.strip()))
    if fields := [field for field in getattr(thing, "__dataclass_fields__", ()) if not field.startswith("_")]:
        parts.append("Fields: " + ", ".join(f"`{field}`" for field in fields) + ".")
    parts += [section(heading, body.strip()) for heading, body in zip(rest[::2], rest[1::2], strict=True)]
    return "\n\n".join(parts)


def page():
    parts = [OPENING.strip()]
    for heading, belongs in ("Functions", inspect.isfunction), ("Types", inspect.isclass):
        things = {name: thing for name, thing in exports().items() if belongs(thing)}
        parts += [f"## {heading}", " · ".join(f"[{name}](#{name.lower()})" for name in things)]
        parts += [entry(name, thing) for name, thing in things.items()]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
