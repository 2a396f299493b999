"""However a batch ends, no partial file has a finished name, and a rerun ends as an unbroken run does."""

import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster

from benchmarks.loops import loop_clip
from facetrail.stages.batch import run

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, samples):
    folder = tmp_path_factory.mktemp("study")
    (folder / "in").mkdir()
    loop_clip(samples / "moving.mp4", folder / "in" / "long.mp4", 7)
    shutil.copy(samples / "two_faces.mp4", folder / "in" / "other.mp4")
    shutil.copy(samples / "portrait.jpg", folder / "in" / "short.jpg")
    command = [sys.executable, "-m", "facetrail", "track", "in", "-o", "unbroken", "-j", "1"]
    subprocess.run(command, cwd=folder, check=True)
    return folder


@pytest.fixture
def study(unbroken, tmp_path, facetrail, files):
    """Clips in in/, and a check that out/ holds only whole files, and after a rerun all of them."""
    shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
    for record in Path("unbroken").glob("*.json"):
        record.write_text(record.read_text().replace(str(unbroken), str(tmp_path)))

    def check():
        whole = files("unbroken")
        assert all(content == whole[name] for name, content in files("out").items() if not name.startswith("."))
        assert facetrail("track", "in", "-o", "out", "-j", 1).code == 0
        assert files("out") == whole
        assert not list(Path("out").glob(".*"))

    return check


def being_written():
    return list(Path("out").glob(".long.partial/*/long.csv"))


def writer_of_long(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            if any(file.path.endswith("/long.csv") for file in process.open_files()):
                return process
    return None


@pytest.mark.parametrize("options", [["-j", 2], ["in/long.mp4", "--overlay"]], ids=["workers", "threads"])
def test_ctrl_c_stops_every_stage_and_worker_and_leaves_nothing_partial(study, start, wait_for, options):
    process = start("track", *(["in"] if "-j" in options else []), *options, "-o", "out")
    wait_for(being_written)
    os.killpg(process.pid, signal.SIGINT)
    said = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert "interrupted" in said and "Traceback" not in said
    assert not list(Path("out").glob(".*")) and not Path("out/long.csv").exists()
    study()


def test_ctrl_c_leaves_nothing_partial_of_a_worker_that_does_not_respond(study, start, wait_for):
    process = start("track", "in", "-o", "out", "-j", 2)
    wait_for(being_written)
    writer_of_long(psutil.Process(process.pid).children()).suspend()
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    assert process.returncode == 130 and not list(Path("out").glob(".*"))


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["parent", "all"])
def test_after_kill_9_no_worker_lives_on_and_a_rerun_finishes(study, start, wait_for, kill):
    process = start("track", "in", "-o", "out", "-j", 2)
    wait_for(being_written)
    kill(process.pid, signal.SIGKILL)
    assert "Traceback" not in process.communicate(timeout=60)[1]  # returns once no worker holds the pipe
    study()


def test_a_worker_that_crashes_fails_only_its_own_clip(study, start, wait_for):
    process = start("track", "in", "-o", "out", "-j", 2)
    wait_for(being_written)
    writer_of_long(psutil.Process(process.pid).children()).kill()
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "in/long.mp4: the process tracking it died" in said and "2 tracked, 1 failed" in said
    study()


def test_a_full_disk_fails_the_clips_that_do_not_fit(study, start):
    process = start("track", "in", "-o", "out", "-j", 1, preexec_fn=lambda: limit_files(100_000))
    said = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "in/long.mp4: out/long.csv: cannot be written" in said and "2 failed, 1 tracked" in said
    study()


def limit_files(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def test_a_cluster_finishes_the_batch_although_a_worker_is_killed(study, start, wait_for, files):
    Path("bad.mp4").write_text("not a video")
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as workers, Client(workers) as client:
        processes = [psutil.Process(pid) for pid in client.run(os.getpid).values()]
        process = start("track", "in", "bad.mp4", "-o", "out", "--scheduler", workers.scheduler_address)
        wait_for(being_written)
        writer_of_long(processes).kill()
        said = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "3 tracked, 1 failed" in said and "bad.mp4" in said and "Traceback" not in said
    assert files("out") == files("unbroken")


@pytest.mark.parametrize("allowed", [0, 1])
def test_a_clip_that_kills_its_workers_fails_none_that_were_queued_behind_it(study, start, wait_for, allowed):
    options = LOOPBACK | {"scheduler_kwargs": {"dashboard": False, "allowed_failures": allowed}}
    with LocalCluster(n_workers=1, threads_per_worker=1, **options) as workers:
        process = start("track", "in", "-o", "out", "--scheduler", workers.scheduler_address)
        for _ in range(allowed + 1):
            writer = wait_for(lambda: writer_of_long(psutil.Process().children(recursive=True)))
            writer.kill()
            wait_for(lambda dead=writer: not dead.is_running())
        said = process.communicate(timeout=120)[1]
    assert process.returncode == 1
    assert "2 tracked, 1 failed" in said and "in/long.mp4: each worker that tried it died" in said
    study()


@pytest.mark.parametrize("end", ["scheduler", "ctrl_c"])
def test_a_batch_that_waits_for_workers_ends_with_its_scheduler_or_on_ctrl_c(put, start, wait_for, end):
    put("a.jpg", "portrait.jpg")
    with LocalCluster(n_workers=0, **LOOPBACK) as empty:
        process = start("track", "a.jpg", "--scheduler", empty.scheduler_address)
        wait_for(lambda: empty.scheduler.tasks)
        if end == "ctrl_c":
            process.send_signal(signal.SIGINT)
            process.wait(60)
    [line] = process.communicate(timeout=60)[1].splitlines()
    code, cause = (130, "interrupted") if end == "ctrl_c" else (1, "a.jpg: the scheduler stopped")
    assert process.returncode == code and cause in line


def test_a_scheduler_that_is_not_there_gives_one_line(put, facetrail, monkeypatch):
    put("a.jpg", "portrait.jpg")
    monkeypatch.setattr(run, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        code, [line] = facetrail("track", "a.jpg", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert code == 1 and "no dask scheduler" in line
