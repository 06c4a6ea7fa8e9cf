"""Installs the last commit in each way that users do, outside the checkout, and runs it.

Usage: python -m scripts.check_install
It needs GCC, Clang and QEMU's user mode on x86-64, and compiles the package three times.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GCC, CLANG = {"CC": "gcc", "CXX": "g++"}, {"CC": "clang", "CXX": "clang++"}
WITHOUT_AVX = ["qemu-x86_64", "-cpu", "Nehalem"]


def run_command(*command: object, **environment: str) -> None:
    arguments = list(map(str, command))
    print(f"$ {shlex.join([*map('='.join, environment.items()), *arguments])}", flush=True)
    subprocess.run(arguments, env=os.environ | {"PYTHONPATH": ""} | environment, check=True)


class Environment:
    """A new virtual environment. It uses this interpreter's pip, which is faster."""

    def __init__(self, name: str) -> None:
        print(f"\n## {name}", flush=True)
        directory = tempfile.mkdtemp(dir=Path.cwd())
        run_command(sys.executable, "-m", "venv", "--without-pip", directory)
        self.python = Path(directory, "bin/python")

    def run_pip(self, *arguments: object, **environment: str) -> None:
        run_command(
            sys.executable, "-m", "pip", "--python", self.python, "-q", *arguments, **environment
        )

    def run_smoke_test(self, *emulator: str) -> None:
        run_command(
            self.python, "-c", "import sys, numpy; print(sys.version, 'NumPy', numpy.__version__)"
        )
        run_command(self.python, ROOT / "scripts/smoke.py", *emulator)


def pin_min_versions(requirements: list[str]) -> list[str]:
    return [requirement.replace(">=", "==", 1) for requirement in requirements]


def main() -> None:
    run_command("git", "clone", "--quiet", ROOT, "clone")
    pyproject = tomllib.loads(Path("clone/pyproject.toml").read_text())

    builder = Environment("An sdist, and its wheel by GCC and the oldest tools")
    builder.run_pip("install", "build", *pin_min_versions(pyproject["build-system"]["requires"]))
    run_command(builder.python, "-m", "build", "--no-isolation", "-o", ".", "clone", **GCC)
    [wheel], [sdist] = Path.cwd().glob("*.whl"), Path.cwd().glob("*.tar.gz")

    old = Environment("The wheel with no compiler, on the oldest of everything")
    old.run_pip(
        "install",
        "--only-binary=:all:",
        wheel,
        *pin_min_versions(pyproject["project"]["dependencies"]),
    )
    old.run_smoke_test()
    old.run_smoke_test(*WITHOUT_AVX)

    new = Environment("The sdist by Clang, on the newest of everything")
    new.run_pip("install", "--no-cache-dir", sdist, **CLANG)
    new.run_smoke_test()
    new.run_smoke_test(*WITHOUT_AVX)

    from_git = Environment("The repository by GCC, on the newest of everything")
    from_git.run_pip("install", "--no-cache-dir", f"git+{ROOT.as_uri()}", **GCC)
    from_git.run_smoke_test()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
