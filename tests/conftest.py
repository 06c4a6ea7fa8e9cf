import gc
import logging
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from w2v.cli import format_as_flag, program
from w2v.cli.flags import show_log
from w2v.errors import parameter_formatter

settings.register_profile("quick", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


class Program:
    """Runs the real `w2v` in a temporary directory."""

    def __init__(self, directory):
        self.directory = directory

    def start(self, *arguments, env=None, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        return subprocess.Popen(
            [sys.executable, "-m", "w2v", *map(str, arguments)],
            cwd=self.directory,
            env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONWARNINGS": "error", **(env or {})},
            **{**pipes, **options},
        )

    def run(self, *arguments, input="", **options):
        """The finished process. Its stdout is bytes if `input` is, and text otherwise."""
        as_text = isinstance(input, str)
        with self.start(*arguments, **options) as process:
            try:
                out, err = process.communicate(
                    input.encode(errors="surrogateescape") if as_text else input, timeout=120
                )
            finally:
                process.kill()
        if as_text and out is not None:
            out = out.decode(errors="surrogateescape")
        return subprocess.CompletedProcess(arguments, process.returncode, out, err.decode())

    def __call__(self, *arguments, **options):
        """Run a command that must succeed."""
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result

    def refuses(self, *arguments, status=1, **options):
        """Run a command that must fail with one line, and return that line."""
        result = self.run(*arguments, **options)
        errors = [line for line in result.stderr.splitlines() if line.startswith("w2v: ")]
        assert (result.returncode, len(errors)) == (status, 1), result.stderr
        assert result.stderr.endswith(errors[0] + "\n")
        assert "Traceback" not in result.stderr
        return errors[0]


@pytest.fixture
def w2v(tmp_path):
    return Program(tmp_path)


@pytest.fixture
def run_in_process(tmp_path, monkeypatch, capfd):
    """Runs a command line in `tmp_path` without a new process, and returns its `out` and `err`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("w2v.cli._limit_blas_threads", lambda: None)
    monkeypatch.setattr("gc.freeze", lambda: None)

    def run_command(line):
        show_log()
        with parameter_formatter.set(format_as_flag):
            assert not program.main(shlex.split(line), standalone_mode=False)
        return capfd.readouterr()

    return run_command


@pytest.fixture(scope="session", autouse=True)
def restore_sigint_handler():
    """A shell's background job ignores Ctrl-C, and so would the tests and their children."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def unfreeze_gc():
    """Loading a command freezes all objects, which would hide them from later tests."""
    gc.unfreeze()


@pytest.fixture(autouse=True)
def restore_logger():
    """A command that runs in this process sets the level and the handlers of the logger."""
    logger = logging.getLogger("w2v")
    level, handlers = logger.level, logger.handlers[:]
    yield
    logger.handlers[:] = handlers
    logger.setLevel(level)
