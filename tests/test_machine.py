import os
import subprocess
import sys

import pytest

from agent import machine
from tests.helpers import ROOT

GIB = 2**30
V2 = "0::/job/step\n"
V1 = "5:memory:/slurm/job:7/step\n3:cpuset:/elsewhere\n2:cpu,cpuacct:/batch/job\n0::/\n"


def v1_quota(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100_000}


@pytest.fixture
def large_machine(tmp_path, monkeypatch):
    """64 cores and 256 GiB, under the control groups that the test describes."""

    def describe(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 256, "SC_PAGE_SIZE": GIB}.get)
    return describe


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("", {}, 64),
        (V2, {"cpu.max": "max 100000"}, 64),
        (V2, {"cpu.max": "250000 100000"}, 3),
        (V2, {"job/cpu.max": "200000 100000", "job/step/cpu.max": "max 100000"}, 2),
        (V1, v1_quota("cpu", -1), 64),
        (V1, v1_quota("cpu", 400_000), 4),  # a container sees its own group at the root
        (V1, v1_quota("cpu", -1) | v1_quota("cpu/batch/job", 100_000), 1),
        (V1, v1_quota("cpu/batch", 300_000) | v1_quota("cpu/batch/job", -1), 3),
        (V1, v1_quota("cpu/elsewhere", 100_000), 64),
    ],
)
def test_usable_cores_follow_cgroup_quotas(membership, files, cores, large_machine):
    large_machine(membership, files)
    assert machine.usable_cores() == cores


@pytest.mark.parametrize(
    ("membership", "files", "gibibytes"),
    [
        ("", {}, 256),
        (V2, {"job/memory.max": 4 * GIB, "job/step/memory.max": "max"}, 4),
        (V1, {"memory/memory.limit_in_bytes": 2**63 - 4096}, 256),
        (V1, {"memory/memory.limit_in_bytes": 8 * GIB}, 8),
        (V1, {"memory/slurm/job:7/memory.limit_in_bytes": 4 * GIB}, 4),
        (V1, {"memory/slurm/job:8/memory.limit_in_bytes": 4 * GIB}, 256),
    ],
)
def test_usable_memory_follows_cgroup_limits(membership, files, gibibytes, large_machine):
    large_machine(membership, files)
    assert machine.usable_memory() == gibibytes * GIB


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
def test_usable_cores_follow_the_affinity():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert machine.usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_help_does_not_load_joblib():
    command = [sys.executable, "-X", "importtime", "-m", "agent", "train", "--help"]
    imports = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    assert "agent.machine" in imports
    assert "joblib" not in imports


@pytest.mark.parametrize(
    ("devices", "cards"),
    [("null", []), ("nvidiactl nvidia2 nvidia5", ["0", "1"]), ("dxg", ["0"])],
)
def test_gpus_are_counted_on_linux_and_under_wsl(devices, cards, tmp_path, monkeypatch):
    for name in devices.split():
        (tmp_path / name).touch()
    monkeypatch.setattr(machine, "_DEVICES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert machine.usable_gpus() == cards
