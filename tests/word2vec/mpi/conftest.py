import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
MPIEXEC = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")


class Launcher:
    """Runs real MPI jobs in a temporary directory."""

    def __init__(self, directory):
        self.directory = directory

    def start(self, ranks, *arguments):
        """Start Python with these arguments on each rank."""
        assert MPIEXEC, "the test extra brings mpiexec"
        return subprocess.Popen(
            [MPIEXEC, "-n", str(ranks), sys.executable, "-Werror", *map(str, arguments)],
            cwd=self.directory,
            env={**os.environ, "PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, job):
        with job:
            try:
                out, err = job.communicate(timeout=300)
            finally:
                job.terminate()
        return subprocess.CompletedProcess(job.args, job.returncode, out, err)

    def start_training(self, ranks, *flags):
        return self.start(ranks, "-m", "w2v", "train", "-distributed", 1, *flags)

    def train(self, ranks, *flags):
        return self.finish(self.start_training(ranks, *flags))


@pytest.fixture
def mpi(tmp_path):
    return Launcher(tmp_path)


@pytest.fixture(scope="module")
def shared_mpi(tmp_path_factory):
    return Launcher(tmp_path_factory.mktemp("job"))
