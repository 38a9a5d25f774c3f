import re

import pytest

from sherate import InputError
from sherate._util import errors
from sherate._util.memory import free_memory

SLURM = {
    "proc/self/cgroup": "0::/slurm/job/step\n",
    "sys/fs/cgroup/slurm/job/step/memory.max": "max\n",
    "sys/fs/cgroup/slurm/job/memory.max": "9000\n",
    "sys/fs/cgroup/slurm/job/memory.current": "5000\n",
    "sys/fs/cgroup/slurm/job/memory.stat": "anon 4000\nactive_file 300\ninactive_file 700\n",
}
OLD_DOCKER = {  # the container sees its own group at the root
    "proc/self/cgroup": "5:cpu,cpuacct:/docker/a1\n4:memory:/docker/a1\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "9000\n",
    "sys/fs/cgroup/memory/memory.usage_in_bytes": "5000\n",
    "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 1000\n",
}


@pytest.mark.parametrize("files", [SLURM, OLD_DOCKER])
def test_a_control_group_limits_the_free_memory(tmp_path, files):
    assert free_memory(tmp_path) > 10**6
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert free_memory(tmp_path) == 5000


def test_the_refusal_agrees_with_its_own_figures(monkeypatch):
    monkeypatch.setattr(errors, "free_memory", lambda: 23.2e9)
    errors.require_memory("It", 18e9, "ask for less")
    with pytest.raises(InputError) as refusal:
        errors.require_memory("It", 21.6e9, "ask for less")
    assert re.findall(r"([\d.]+) GB", str(refusal.value)) == ["21.6", "18.6"]
