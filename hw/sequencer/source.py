"""A function's source, the names that it sees, and evaluation at build time."""

import ast
import builtins
import contextlib
import inspect
import linecache
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from types import CodeType, FrameType, FunctionType
from typing import Any

from hw.errors import NacreError
from hw.sequencer import language


class CompileError(NacreError):
    """A program is outside the language, or too large."""


class NeedsRunTime(BaseException):
    """An evaluation met a variable or a port. No ``except Exception`` on its way may stop it."""


@cache
def _module(path: str) -> ast.Module:
    return ast.parse("".join(linecache.getlines(path)))


@cache
def _definitions(path: str) -> dict[int, ast.FunctionDef]:
    found = (node for node in ast.walk(_module(path)) if isinstance(node, ast.FunctionDef))
    return {min(part.lineno for part in (node, *node.decorator_list)): node for node in found}


def _declared_global(tree: ast.AST) -> frozenset[str]:
    statements = (node for node in ast.walk(tree) if isinstance(node, ast.Global))
    return frozenset(name for statement in statements for name in statement.names)


@cache
def global_variables(path: str) -> frozenset[str]:
    return _declared_global(_module(path))


class Source:
    def __init__(self, function: FunctionType) -> None:
        code = function.__code__
        self.path = code.co_filename
        self.name = function.__name__
        definition = _definitions(self.path).get(code.co_firstlineno)
        if definition is None or definition.name != code.co_name:
            raise CompileError(f"{self.path}:{code.co_firstlineno}: {self.name} has no def to read")
        self.definition = definition
        self.globals = function.__globals__
        self.closure: dict[str, Any] = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # Not bound, so only for dead code to name.
                self.closure[name] = cell.cell_contents
        self.locals = {*code.co_varnames, *code.co_cellvars}
        self.variables = global_variables(self.path) - self.locals - set(code.co_freevars)
        names = [node for node in ast.walk(definition) if isinstance(node, ast.Name)]
        self.read = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        self.assignments = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
        self.assignments.update(inspect.signature(function).parameters.keys())

    def constants(self) -> dict[str, Any]:
        return vars(builtins) | self.globals | self.closure

    def error(self, node: ast.AST, reason: str) -> CompileError:
        line = getattr(node, "lineno", self.definition.lineno)
        text = linecache.getline(self.path, line).strip()
        return CompileError(f"{self.path}:{line}: {reason}\n    {text}")


_STATEFUL: set[CodeType] = {
    member.__code__
    for member in (
        language.pause,
        language.Field.__get__,
        language.Field.__set__,
        language.Array.__getitem__,
        language.Array.__setitem__,
        language.Array.__iter__,
        language.Strobe.__call__,
        language.InStream.ready,
        language.InStream.peek,
        language.OutStream.ready,
        *(vars(port)["value"].fget for port in (language.Input, language.Output)),
        *(vars(port)["value"].fset for port in (language.Input, language.Output)),
    )
}


def at_build_time(evaluate: Callable[[], Any]) -> Any:
    """``evaluate()``, which is stopped before it can touch a program's variables or ports."""

    def watch(frame: FrameType, event: str, _argument: Any) -> None:
        code = frame.f_code
        if event != "call":
            return
        if code in _STATEFUL:
            raise NeedsRunTime
        library = code.co_filename.startswith((sys.base_prefix + "/lib", "<"))
        if not library and global_variables(code.co_filename).intersection(code.co_names):
            raise NeedsRunTime

    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        return evaluate()
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
