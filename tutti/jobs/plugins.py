"""A function of the user's own, named in the experiments file as `file.py:function`."""

import symtable
import sys
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import GetJsonSchemaHandler, ValidationInfo, model_validator

from tutti.jobs.errors import suggestion
from tutti.jobs.settings import Settings


class Plugin(Settings):
    """A Python function, as `file.py:function`. The file stands alone: it may import only installed packages."""

    path: Path
    """The file. Steps rerun when its contents change, and an export takes it along."""
    function: str
    """The function's name."""

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        file, _, function = value.rpartition(":")
        if not file or not function.isidentifier():
            raise ValueError(f"'{value}' does not name a function. Write it as file.py:function.")
        path = Path((info.context or {}).get("folder", ""), Path(file).expanduser()).resolve()
        if function not in (names := _top_level_names(path)):
            raise ValueError(f"{file} does not define '{function}'. {suggestion(function, names)}")
        return {"path": path, "function": function}

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"type": "string", "pattern": r"^.+:\w+$", "description": cls.__doc__}

    def load(self) -> Callable[..., Any]:
        function: Callable[..., Any] = getattr(_module(self.path, self.path.read_bytes()), self.function)
        return function


def _top_level_names(path: Path) -> list[str]:
    """What the file defines, found without running it: planning must stay quick, and run nobody's code."""
    try:
        table = symtable.symtable(path.read_text(encoding="utf-8-sig"), str(path), "exec")
    except OSError as error:
        raise ValueError(f"Cannot read {path}: {error.strerror}.") from None
    except SyntaxError as error:
        raise ValueError(f"{path}:{error.lineno}: {error.msg}.") from None
    return [symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned() or symbol.is_imported()]


@cache
def _module(path: Path, source: bytes) -> ModuleType:
    """Each version of a file runs once in a worker, so a model that it loads serves every shard."""
    module = ModuleType(f"tutti_plugin_{sha256(source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(source, path, "exec"), vars(module))
    return module
