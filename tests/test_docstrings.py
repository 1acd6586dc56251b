"""What `help()` and editors show."""

import ast
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import rocmonitor
from rocmonitor import Monitor, Recorder, Roc


def overrides(kind, name):
    return any(hasattr(base, name) for base in kind.__mro__[1:])


def test_every_public_class_and_method_has_a_docstring():
    package, missing = Path(rocmonitor.__file__).parent, []
    for path in package.rglob("*.py"):
        for node in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
                kind = getattr(import_module(module), node.name)
                methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
                own = [each for each in methods if not each.name.startswith("_") and not overrides(kind, each.name)]
                missing += [f"{module}: {each.name}" for each in (node, *own) if not ast.get_docstring(each)]
    assert missing == []


@pytest.mark.parametrize("kind", [Monitor, Recorder, Roc])
def test_what_users_call_describes_each_parameter(kind):
    calls = {name: call for name, call in inspect.getmembers(kind, callable) if not name.startswith("_")}
    if kind is not Roc:  # which is made by `from_scores`
        calls[kind.__name__] = kind
    undescribed = [
        f"{name}({parameter})"
        for name, call in calls.items()
        for parameter in inspect.signature(call).parameters.keys() - {"self"}
        if not re.search(rf"^ +\**{parameter}: ", call.__doc__, re.MULTILINE)
    ]
    assert undescribed == []
