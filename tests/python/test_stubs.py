"""The stub of the compiled module names what the module has. mypy checks the package against it."""

import ast
from pathlib import Path

from edgewise import _core

STUB = ast.parse((Path(__file__).parents[2] / "python/edgewise/_core.pyi").read_text())


def public(names):
    return {name for name in names if not name.startswith("_")}


def declared(scope):
    functions = (n.name for n in scope.body if isinstance(n, ast.FunctionDef | ast.ClassDef))
    variables = (n.target.id for n in scope.body if isinstance(n, ast.AnnAssign))
    return public([*functions, *variables])


def test_the_stub_covers_the_module():
    assert declared(STUB) == public(vars(_core))


def test_the_stub_covers_the_session():
    [session] = (node for node in STUB.body if getattr(node, "name", None) == "Session")
    assert declared(session) == public(vars(_core.Session))
