"""The formats of figures. This module is apart from the drawing, since Matplotlib is slow to load."""

from os import PathLike
from pathlib import Path

from sherate._util.errors import InputError, require_choice

FIGURE_FORMATS = ("png", "pdf", "svg")
_FILE_ENDINGS = (*FIGURE_FORMATS, "eps", "jpg", "jpeg", "csv", "tex", "json", "html", "md")


def require_figures(figures: str, out: str | PathLike[str] | None) -> None:
    """Refuse, before any work, a format that cannot be drawn, or an `out` that was meant as one file of a report."""
    require_choice("figure format", figures, FIGURE_FORMATS)
    if out is None:
        if figures != "png":
            raise InputError(f"Figures in {figures} go into a report's folder, and none is named; give --out FOLDER.")
        return
    path = Path(out)
    if (ending := path.suffix[1:].lower()) in _FILE_ENDINGS and not path.is_dir():
        folder = str(path.with_suffix(""))
        remedy = f"give --out {folder!r}"
        if ending in FIGURE_FORMATS:
            remedy += f" --figures {ending}, and find the figures in its folder 'figures'"
        raise InputError(f"--out names a folder for the whole report, and {str(path)!r} looks like a file; {remedy}.")
