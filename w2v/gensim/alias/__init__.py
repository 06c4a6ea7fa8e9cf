"""Makes `import gensim` give `w2v.gensim`, for libraries that cannot be edited."""

import os
import sys
from collections.abc import Iterator
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
lazy from importlib import metadata, util

GENSIM_VERSION = "4.4.0"  # of the interface, for libraries that ask which arguments to pass


class AliasFinder:
    """Finds and loads `gensim` and its submodules, and answers `importlib.metadata`."""

    @classmethod
    def find_spec(cls, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] != "gensim":
            return None
        try:
            is_found = util.find_spec(f"w2v.{name}") is not None
        except ModuleNotFoundError as error:
            raise ModuleNotFoundError(str(error), name=name) from None
        return ModuleSpec(name, cls) if is_found else None  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> None:
        return None

    @staticmethod
    def exec_module(module: ModuleType) -> None:
        """Both names give one module object, so its classes are the same."""
        sys.modules[module.__name__] = import_module(f"w2v.{module.__name__}")

    @staticmethod
    def find_distributions(context: object = None) -> Iterator[metadata.Distribution]:
        class AliasDistribution(metadata.Distribution):
            def read_text(self, filename: str) -> str | None:
                fields = f"Metadata-Version: 2.1\nName: gensim\nVersion: {GENSIM_VERSION}\n"
                return fields if filename == "METADATA" else None

            def locate_file(self, path: str | os.PathLike[str]) -> Path:
                return Path(__file__).parent / path

        if (getattr(context, "name", None) or "gensim").lower() == "gensim":
            yield AliasDistribution()


def install_alias() -> None:
    """Make `import gensim` give `w2v.gensim`, here and in multiprocessing and joblib workers."""
    package = import_module("w2v.gensim")
    if (sys.modules.get("gensim") or package) is not package:
        raise ImportError("gensim is already imported; call install_alias() before that import")
    sys.modules["gensim"] = package
    if AliasFinder not in sys.meta_path:
        sys.meta_path.insert(0, AliasFinder)
    # A spawned worker inherits only `sys.path`, where it then finds this directory's gensim.py.
    if (directory := os.path.dirname(__file__)) not in sys.path:
        sys.path.insert(1, directory)
