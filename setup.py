"""Compiles every Cython module under w2v/. The package's metadata is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Never -march=native (a wheel must run on any processor) or -ffast-math (it changes the host's).
COMPILE_FLAGS = ["-O3", "-g0", "-std=c++17", "-ffp-contract=fast", "-fvisibility=hidden"]
# Python 3.15 builds extensions with a frame pointer, and the kernels need that register.
COMPILE_FLAGS += ["-fomit-frame-pointer"]
HEADERS = [str(header) for header in Path("csrc").rglob("*.h")]
# The headers that each package's modules include. A `kernel` module compiles the others too.
INTERFACES = dict.fromkeys(["training", "word2vec", "sentences"], ("csrc/train/kernel.h",))
INTERFACES["sentences"] += ("csrc/pooling/pooling.h", "csrc/pooling/body.h")
INTERFACES["nn"] = ("csrc/neural/neural.h",)
BOUNDS_CHECK = os.environ.get("W2V_BOUNDS_CHECK") == "1"
# Cython's memoryview code is most of each module, and so is compiled once for all.
RUNTIME = "w2v._cython_runtime"


def create_extension(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=["csrc"],
        depends=HEADERS if source.stem == "kernel" else [*INTERFACES.get(source.parts[1], ())],
        language="c++",
        extra_compile_args=COMPILE_FLAGS,
    )


modules = [create_extension(source) for source in sorted(Path("w2v").rglob("*.pyx"))]
runtime = Extension(RUNTIME, ["w2v/_cython_runtime.c"], extra_compile_args=["-g0"])

setup(
    ext_modules=cythonize(
        [*modules, runtime],
        build_dir="build/cython",
        shared_utility_qualified_name=RUNTIME,
        compiler_directives={
            "language_level": 3,
            "boundscheck": BOUNDS_CHECK,
            "initializedcheck": BOUNDS_CHECK,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
