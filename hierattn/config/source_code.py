"""A digest of the code that one class of a user's module depends on."""

import ast
import inspect
from pathlib import Path

from hierattn.system import files
from hierattn.system.errors import UserError


def _defined_by(statement: ast.stmt) -> set[str]:
    """The names that a plain definition gives. Any other statement could change anything, and has none."""
    if isinstance(statement, ast.ClassDef | ast.FunctionDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {(alias.asname or alias.name).partition(".")[0] for alias in statement.names} - {"*"}
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        names = [target.id for target in targets if isinstance(target, ast.Name)]
        return set(names) if len(names) == len(targets) else set()
    return set()


def _used_by(statements: list[ast.stmt]) -> set[str]:
    return {node.id for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)}


def class_digest(kind: type) -> str:
    """It ignores comments, and definitions that the class does not use, such as a reward beside a model."""
    try:
        module = ast.parse(Path(inspect.getfile(kind)).read_bytes())
    except (OSError, TypeError, SyntaxError):
        raise UserError(f"a run must be able to import {kind.__name__} again, so define it in a .py file") from None
    statements = module.body[1:] if ast.get_docstring(module) else module.body
    needed: set[str] = set()
    used = {kind.__name__}
    while used - needed:
        needed |= used
        kept = [x for x in statements if not _defined_by(x) or _defined_by(x) & needed]
        used = _used_by(kept)
    return files.digest([ast.unparse(statement) for statement in kept])
