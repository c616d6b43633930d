"""Finding the user's own code from a `module:Name` setting."""

import importlib
import os
import sys
from types import ModuleType
from typing import Any

from jaxrl.config.errors import JaxrlError, describe_error, suggest


def import_named(target: str, key: str) -> Any:
    """Import `module:Name`, looking in the working directory too. Errors name `key`."""
    module_name, _, name = target.partition(":")
    if not all(part.isidentifier() for part in [*module_name.split("."), name]):
        raise JaxrlError(f"{key}={target} should have the form module:Name, as in my_task:Maze.")
    module = import_module(module_name, f"{key}={target}")
    if not hasattr(module, name):
        raise JaxrlError(f"{key}: {module_name} has no {name}. {suggest(name, vars(module))}")
    return getattr(module, name)


def import_module(name: str, setting: str) -> ModuleType:
    """Import a module, looking in the working directory too. Errors name `setting`."""
    sys.path.insert(0, folder := os.getcwd())
    try:
        return importlib.import_module(name)
    except Exception as error:
        raise JaxrlError(
            f"{setting} cannot be imported from {folder}: {describe_error(error)}"
        ) from error
    finally:
        sys.path.remove(folder)
