"""`w2v train -distributed 1` as users run it."""

import os
import re
import signal
from pathlib import Path

import pytest

from w2v import WordVectors

# Long enough for two ranks to share it, and cheap.
SHARED = ["-size", 16, "-iter", 46, "-sample", 1e-4, "-negative", 2, "-window", 2, "-debug", 1]
# Noted before MPI's last barrier, since after it the launcher may kill whichever rank exits later.
RECORD_STATUS_SCRIPT = """
import os, pathlib, w2v.cli, w2v.cli.job as job
note, leave = pathlib.Path("status" + os.environ["PMI_RANK"]), job._finalize
job._finalize = lambda comm, status: (note.write_text(str(status)), leave(comm, status))
w2v.cli.main()
"""


def find_rank_processes(launcher):
    """By rank, the processes that this launcher has started."""
    match, waiting = {}, [launcher.pid]
    while waiting:
        process = Path(f"/proc/{waiting.pop()}")
        for children in process.glob("task/*/children"):
            waiting += children.read_text().split()
        if rank := re.search(rb"\0PMI_RANK=(\d+)", b"\0" + (process / "environ").read_bytes()):
            match[int(rank[1])] = int(process.name)
    return match


def read_until(job, text):
    assert any(text in line for line in job.stderr), f"the job ended without {text!r}"


def get_only_message(job):
    (message,) = [line for line in job.stderr.splitlines() if line.startswith("w2v: ")]
    assert job.stderr.endswith(message + "\n")
    assert "Traceback" not in job.stderr
    return message


def test_a_job_survives_a_killed_rank_and_a_stop(mpi, topics, tmp_path, purity):
    (tmp_path / "out").write_text("earlier")
    flags = ["-train", topics, *SHARED, "-output", "out", "-checkpoint", "run.ckpt"]

    job = mpi.start_training(2, *flags, "-checkpoint-interval", 0.05)
    read_until(job, "Saved checkpoint")
    os.kill(find_rank_processes(job)[1], signal.SIGKILL)
    assert mpi.finish(job).returncode != 0

    job = mpi.start_training(2, *flags)
    read_until(job, "Resuming at")
    read_until(job, "epoch=")
    os.kill(find_rank_processes(job)[1], signal.SIGTERM)
    read_until(job, "Saved checkpoint")
    assert mpi.finish(job).returncode == 143
    assert (tmp_path / "out").read_text() == "earlier"

    (tmp_path / "questions").write_text(": one\nt1w1 t1w2 t2w1 t2w2\n")
    job = mpi.train(3, *flags, "-save-model", "model", "-eval", "questions")
    assert job.returncode == 0, job.stderr
    for once in ("Using 2 of 3 ranks", "Resuming at", "epoch=46/46", "epoch=46 accuracy="):
        assert job.stderr.count(once) == 1
    assert purity(WordVectors.load(tmp_path / "model")) > 0.95
    assert WordVectors.load(tmp_path / "out").size == 16


@pytest.mark.parametrize(
    ("ranks", "number", "flags"),
    [
        ([1], signal.SIGTERM, []),
        ([1], signal.SIGINT, ["-checkpoint", "run.ckpt"]),
        ([0, 1], signal.SIGTERM, ["-checkpoint", "run.ckpt"]),
    ],
)
def test_a_signal_in_training_gives_the_job_its_status(mpi, topics, ranks, number, flags):
    job = mpi.start_training(2, "-train", topics, *SHARED, "-iter", 5000, "-output", "out", *flags)
    read_until(job, "epoch=")
    processes = find_rank_processes(job)
    for rank in ranks:
        os.kill(processes[rank], number)
    assert mpi.finish(job).returncode == 128 + number
    assert [path.name for path in mpi.directory.iterdir()] == flags[1:]


def test_a_signal_before_a_rank_has_joined_gives_the_job_its_status(mpi, topics):
    script = """
import os, signal, sys, w2v.cli
def stop_at_numpy(event, arguments):
    if event == "import" and arguments[0] == "numpy" and os.environ["PMI_RANK"] == "1":
        os.kill(os.getpid(), signal.SIGTERM)
sys.addaudithook(stop_at_numpy)
w2v.cli.main()
"""
    job = mpi.start(2, "-c", script, "train", "-distributed", 1, "-train", topics, "-output", "out")
    assert mpi.finish(job).returncode == 143


def test_a_rank_that_is_writing_follows_anothers_stop(mpi, topics, tmp_path):
    """Each rank exits by itself, for srun would report the kill of an abort."""
    os.mkfifo(tmp_path / "out")
    flags = ["-distributed", 1, "-train", topics, "-iter", 1, "-output", "out"]
    job = mpi.start(2, "-c", RECORD_STATUS_SCRIPT, "train", *flags)
    with (tmp_path / "out").open("rb") as unread:
        assert unread.read(1)
        os.kill(find_rank_processes(job)[1], signal.SIGTERM)
        assert mpi.finish(job).returncode == 143
    assert [(tmp_path / f"status{rank}").read_text() for rank in "01"] == ["143", "143"]


def test_one_ranks_error_ends_the_job(mpi, topics, tmp_path):
    (tmp_path / "cut.gz").write_bytes(b"\x1f\x8b\x08" + bytes(7))
    job = mpi.train(2, "-train", topics, "cut.gz", "-output", "out")
    assert job.returncode == 1
    assert re.fullmatch(r"w2v: rank 1 on \S+: cut.gz: is cut short.*", get_only_message(job))


@pytest.mark.parametrize(
    ("flags", "cause"), [(["-train", "-"], "not standard input"), (["-sise", 9], "no such flag")]
)
def test_an_error_of_all_ranks_is_told_once(mpi, flags, cause):
    job = mpi.train(2, *flags, "-output", "out")
    assert job.returncode == 2
    assert cause in get_only_message(job)


def test_tasks_that_mpi_does_not_see_are_refused(w2v, topics):
    command = ["train", "-distributed", 1, "-train", topics, "-save-vocab", "vocab"]
    assert "started 4 tasks, but MPI sees 1" in w2v.refuses(
        *command, env={"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    )
    w2v(*command, env={"SLURM_NTASKS": "4"})  # a batch script, outside any step


def test_an_outer_launchers_variables_do_not_stop_a_job(mpi, topics, monkeypatch):
    monkeypatch.setenv("OMPI_COMM_WORLD_SIZE", "5")
    job = mpi.train(2, "-train", topics, "-save-vocab", "vocab")
    assert job.returncode == 0, job.stderr


def test_without_the_extra_it_says_what_to_install(w2v, topics, tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError('not installed')")
    message = w2v.refuses("train", "-distributed", 1, "-train", topics, "-output", "out")
    assert "pip install mpi4py" in message
