"""Finished pieces of work on disk, so that a run that was cut short can resume.

A piece is written whole under a name that depends on everything it was computed from. So two runs may share a
folder without a lock: at worst both write the same file.
"""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from sherate._util.arrays import Array
from sherate._util.atomic import remove_abandoned, replacing, require_folder
from sherate._util.errors import InputError

FORMAT = 1
_LABEL = "__piece__"


class PieceStore:
    """The pieces of one computation, in `folder`/pieces/`key`."""

    def __init__(self, folder: Path, key: str) -> None:
        self._key, self._folder = key, folder / "pieces" / key[:32]
        require_folder(self._folder)
        with suppress(OSError):  # tidying is not worth a run
            # In this folder, which is ours alone: the user may have files of their own in `folder`/pieces.
            (self._folder / ".gitignore").write_text("*\n")
            remove_abandoned(self._folder)

    def load(self, index: int) -> dict[str, Array] | None:
        """Return the piece, or None if it is absent, damaged or another's."""
        # A damaged archive fails its checksum, or raises one of many errors before that. Each means: compute it again.
        with suppress(Exception), self._path(index).open("rb") as file, np.load(file, allow_pickle=False) as archive:
            piece = dict(archive)
            if piece.pop(_LABEL).item() == self._label(index, piece) and archive.zip.testzip() is None:
                return piece
        return None

    def save(self, index: int, piece: Mapping[str, Array]) -> None:
        try:
            with replacing(self._path(index)) as scratch:
                np.savez(scratch, allow_pickle=False, **piece, **{_LABEL: self._label(index, piece)})
        except OSError as error:
            if self.load(index) is not None:  # Windows will not replace the copy that another run is reading
                return
            raise InputError(
                f"Cannot save work in {str(self._folder.parent)!r}: {error.strerror}; "
                "free some space and give the same command, which resumes."
            ) from error

    def _path(self, index: int) -> Path:
        return self._folder / f"{index}.npz"

    def _label(self, index: int, piece: Mapping[str, Array]) -> str:
        # The names are here because a zip file's list of members has no checksum.
        return f"format {FORMAT}, {self._key}, piece {index}, {sorted(piece)}"
