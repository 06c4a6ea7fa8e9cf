"""Imports run one way. Import linters read only .py files, and Cython modules import too."""

import re
import subprocess
import sys
from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import w2v

PACKAGE = Path(__file__).parent.parent / "w2v"
# Each may import those before it. The package's own two files name all the others.
LAYERS = [
    *["errors", "keywords", "settings", "runtime", "io", "storage", "corpus", "vectors"],
    *["training", "graphs", "items", "word2vec", "lsa", "sentences", "nn", "lm", "tagging"],
    *["evaluation", "info", "gensim", "sklearn", "cli", "__init__", "__main__"],
]
SOURCES = {
    path: path.read_text("utf-8")
    for path in PACKAGE.rglob("*")
    if path.suffix in (".py", ".pyi", ".pyx", ".pxd")
}
IMPORT = re.compile(
    r"^ *(?:lazy )?(?:from (?P<module>[\w.]+) )?c?import (?P<names>\([^)]*\)|[\w., ]+)",
    re.MULTILINE,
)


def list_imports(source):
    for module, names in IMPORT.findall(source):
        for name in re.findall(r"[\w.]+", re.sub(r" as \w+|#.*", "", names)):
            yield f"{module}.{name}" if module else name


def find_forbidden_imports(layer, source):
    allowed = ["__version__", *LAYERS[: LAYERS.index(layer) + 1]]

    def is_allowed(package, part=None, *_):
        if package == "w2v":
            return part in allowed
        return package != "" and (package != "click" or "cli" in allowed)

    return [name for name in list_imports(source) if not is_allowed(*name.split("."))]


def get_module_name(path):
    name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    return name.removesuffix(".__init__")


def find_cycle(sources):
    """A module's .py, .pyx, .pxd and .pyi files count as one."""
    graph, modules = defaultdict(set), set(map(get_module_name, sources))
    for path, source in sources.items():
        for name in list_imports(source):
            target = name if name in modules else name.rpartition(".")[0]
            if target in modules and target != get_module_name(path):
                graph[get_module_name(path)].add(target)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_modules_import_each_other():
    assert find_cycle(SOURCES) is None


def test_a_cycle_is_seen_through_lazy_and_cython_imports():
    sources = {
        PACKAGE / "a/__init__.py": "lazy from w2v.b import B",
        PACKAGE / "b.pxd": "from w2v.c cimport C",
        PACKAGE / "c.pyx": "def f():\n    from w2v import a",
    }
    assert set(find_cycle(sources)) == {"w2v.a", "w2v.b", "w2v.c"}


def test_the_help_loads_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "w2v", "--help"]
    run = subprocess.run(command, cwd=PACKAGE.parent, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "click" in loaded
    assert "numpy" not in loaded


def test_a_star_import_gives_the_exports_and_no_modules():
    names = {}
    exec("from w2v import *", names)
    del names["__builtins__"]
    assert {"train", "LanguageModel", "UnknownWordError"} <= names.keys() <= set(dir(w2v))
    assert all(map(callable, names.values()))


def test_imports_follow_the_layers_and_only_the_cli_imports_click():
    violations = {}
    for path, source in SOURCES.items():
        layer = Path(path.relative_to(PACKAGE).parts[0]).stem
        if names := find_forbidden_imports(layer, source):
            violations[path] = names
    assert violations == {}


@pytest.mark.parametrize(
    "line",
    [
        "from w2v.training.kernel cimport State",
        "cimport w2v.training.kernel",
        "    import os, click as c",
        "from click.core import ParameterSource",
        "from w2v import (\n    errors,\n    cli,\n)",
        "from w2v import WordVectors",
        "import w2v",
        "lazy from w2v.word2vec import api",
        "from ..training import api",
    ],
)
def test_every_form_of_import_is_seen(line):
    assert (
        len(find_forbidden_imports("vectors", f"from w2v.corpus import tokens as t\n{line}\n")) == 1
    )


def test_every_logger_hides_passwords():
    assert [path for path, source in SOURCES.items() if "getLogger(__name__)" in source] == []
