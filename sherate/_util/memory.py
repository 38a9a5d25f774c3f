"""How much memory this process may still take. Under Slurm or Docker that is less than the machine has free."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

# Where a control group states its limit and its use, and the prefix of its statistics: in version 2, and version 1.
_UNIFIED, _LEGACY = ("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")


def free_memory(root: Path = Path("/")) -> int:
    """In bytes. `root` is the root of the file system."""
    import psutil

    return max(0, min([psutil.virtual_memory().available, *_room_in_control_groups(root)]))


def _room_in_control_groups(root: Path) -> Iterator[int]:
    """What is left under each limit of this process's Linux control groups and of their ancestors."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        limit, use, prefix = _LEGACY if controllers else _UNIFIED
        group = PurePosixPath(name.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents)):
            with suppress(OSError, ValueError):  # the group is not visible from here, or its limit is "max"
                room = int((folder / limit).read_text()) - int((folder / use).read_text())
                yield room + _cached(folder, prefix)


def _cached(folder: Path, prefix: str) -> int:
    """Cached files count as used, but are given up on demand."""
    with suppress(OSError):
        statistics = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
        return sum(int(statistics.get(f"{prefix}{kind}_file", 0)) for kind in ("active", "inactive"))
    return 0
