"""A hash of the code behind a user's own class, which edits elsewhere in its file leave alone."""

import ast
import importlib.util
from pathlib import Path

from drm_tf import files
from drm_tf.settings import Settings

DEFINITIONS = (ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
MAIN_GUARD = "if __name__ == '__main__':"


def own_code(settings: Settings) -> dict[str, str]:
    """The hash for "backbone" and for "head", of each that is the user's own."""
    named = {"backbone": settings.backbone.architecture, "head": settings.head.kind}
    return {module: class_digest(name) for module, name in named.items() if {":", "."} & set(name)}


def class_digest(name: str) -> str:
    """Of `module:Class`, all that it refers to in its file, and the files beside it that those
    import. Comments and layout don't count. The module is read, and not imported.
    """
    module, _, attribute = name.rpartition(":" if ":" in name else ".")
    try:
        spec = importlib.util.find_spec(module)
        path = Path(spec.origin if spec and spec.origin else "")
        return files.fingerprint(_code(path, attribute.partition(".")[0], {path}))
    except (ImportError, OSError, SyntaxError, ValueError):
        return ""  # Building the model will say what is wrong with the name.


def _code(path: Path, name: str | None, seen: set[Path]) -> list[str]:
    """The statements of a file that shape one of its names, or else all of them."""
    statements = [each for each in _statements(path) if not _is_idle(each)]
    if name:
        statements = _reached(statements, name)
    code = list(map(ast.dump, statements))
    for other in sorted({file for each in statements for file in _imported(each, path.parent)}):
        if other not in seen:
            seen.add(other)
            code += _code(other, None, seen)
    return code


def _statements(path: Path) -> list[ast.stmt]:
    """Each imported name gets a statement of its own, so that adding one changes no other."""
    statements: list[ast.stmt] = []
    for each in ast.parse(path.read_bytes()).body:
        if isinstance(each, ast.ImportFrom):
            statements += [ast.ImportFrom(each.module, [name], each.level) for name in each.names]
        else:
            statements.append(each)
    return statements


def _reached(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    """A statement that defines nothing, such as a call, may change anything, so it is kept."""
    names, defined = {name}, list(map(_defined, statements))
    while True:
        kept = [
            each for each, own in zip(statements, defined, strict=True) if own & names or not own
        ]
        used = {node.id for each in kept for node in ast.walk(each) if isinstance(node, ast.Name)}
        if used <= names:
            return kept
        names |= used


def _defined(node: ast.AST) -> set[str]:
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.alias):
        return {node.asname or node.name.partition(".")[0]} - {"*"}
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        return names if isinstance(node.ctx, ast.Store) else set()
    return set().union(*map(_defined, ast.iter_child_nodes(node)))


def _is_idle(statement: ast.stmt) -> bool:
    """Whether it does nothing on import: a docstring, or a script's main block."""
    is_text = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_text or ast.unparse(statement).startswith(MAIN_GUARD)


def _imported(statement: ast.stmt, folder: Path) -> list[Path]:
    """The files in this folder that a statement imports."""
    modules = []
    for node in ast.walk(statement):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules += [getattr(node, "module", None) or each.name for each in node.names]
    paths = [folder / f"{module.rpartition('.')[2]}.py" for module in modules]
    return [path for path in paths if path.is_file()]
