"""Reads the messages out of the source, so that nobody has to register one, or can forget to.

Any string that has a space and a letter is taken for a message, wherever it stands. So is a lone
word that is raised, printed or counted, that is a sentence, or that is a heading in a list.
"""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from tests.reference import ROOT

GOLDEN = Path(__file__).with_name("golden.txt")
_HEADER = """\
Every message of closeranks, by the file that has it. `make messages` writes this file.
{x} is filled in at run time, and [a|b] is one or the other. Some lines are parts of a sentence.
Each should name the real cause and what to do, in the words of Kubernetes.
"""
_PROSE = re.compile(r"^(?=.*\s).*[A-Za-z]|^[A-Z][a-z]+[.?!:]$", re.DOTALL)
_SPEAKING = {"echo", "secho", "print", "counted", "many"}
_QUOTED = r""""((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|`([^`]*)`"""
_YAML_TEXT = r"(?m)^( +)(?:- )?(?:summary|description|message\w*): (?:>-)?(.*(?:\n\1 .*)*)"
# For what isn't Python: the files, and the text in them that people are shown.
_OTHER_SOURCES = {
    "webhook/**/*.js": rf"//.*|/\*[\s\S]*?\*/|{_QUOTED}",
    "policies/defaults/*.yaml": _YAML_TEXT,
    "policies/schema.json": r'"description": "(.*)"',
    "deploy/chart/files/alerts.yaml": _YAML_TEXT,
    "deploy/chart/templates/*": rf'{_YAML_TEXT}|\b(?:fail|required) [^"\n]*"(.*?)"',
    "deploy/chart/templates/NOTES.txt": r"(.+)",
}


def catalogue() -> str:
    sections = ("\n".join([f"## {path}", *found, ""]) for path, found in _by_file() if found)
    return "\n".join([_HEADER, *sections])


def in_python(source: str) -> list[str]:
    return list(_messages(ast.parse(source), is_spoken=False))


def _by_file() -> Iterator[tuple[str, list[str]]]:
    found = {path: in_python(path.read_text()) for path in ROOT.glob("webhook/**/*.py")}
    for files, pattern in _OTHER_SOURCES.items():
        for path in (each for each in ROOT.glob(files) if not each.name.endswith(".min.js")):
            matches = re.finditer(pattern, path.read_text())
            texts = (text for match in matches for text in match.groups(""))
            found.setdefault(path, []).extend(filter(_PROSE.search, texts))
    for path, messages in sorted(found.items()):
        lines = dict.fromkeys(" ".join(message.split()) for message in messages)
        yield path.relative_to(ROOT).as_posix(), list(lines)


def _messages(node: ast.AST, *, is_spoken: bool) -> Iterator[str]:
    if any(_PROSE.search(text) or (is_spoken and text.isalpha()) for text in _literals(node)):
        yield _template(node)
        return
    if _is_a_command(node) and (docstring := ast.get_docstring(node)):
        yield from docstring.replace("\b", "").split("\n\n")
    spoken = _spoken_parts(node)
    for child in ast.iter_child_nodes(node):
        is_docstring = isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
        is_a_type = child in (getattr(node, "annotation", None), getattr(node, "returns", None))
        if not (is_docstring or is_a_type):
            yield from _messages(child, is_spoken=child in spoken)


def _literals(node: ast.AST) -> list[str]:
    """The fixed text of a string, of a sum of strings, or of a choice between strings."""
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=parts):
            return ["".join("".join(_literals(part)) or "0" for part in parts)]
        case ast.FormattedValue(value=value):
            return _literals(value)
        case ast.BinOp(left=a, op=ast.Add(), right=b) | ast.IfExp(body=a, orelse=b):
            return _literals(a) + _literals(b)
    return []


def _template(node: ast.AST) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_template, parts))
        case ast.FormattedValue(value=value, conversion=conversion, format_spec=spec):
            text = f"{{{ast.unparse(value)}:{_template(spec)}}}" if spec else _template(value)
            return f"'{text}'" if conversion == ord("r") else text
        case ast.BinOp(left=a, op=ast.Add(), right=b) if _literals(node):
            return _template(a) + _template(b)
        case ast.IfExp(body=a, orelse=b) if _literals(node):
            return f"[{_template(a)}|{_template(b)}]"
    return f"{{{ast.unparse(node)}}}"


def _spoken_parts(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=parts):
            return parts if name in _SPEAKING or name.endswith("Error") else []
        case ast.Tuple(elts=parts) | ast.List(elts=parts) | ast.Dict(values=parts):
            if any(_PROSE.search(text) for part in parts for text in _literals(part)):
                return parts
            return [part for part in parts if "".join(_literals(part))[:1].isupper()]
    return []


def _is_a_command(node: ast.AST) -> bool:
    """Its docstring is its help."""
    return isinstance(node, ast.FunctionDef) and any(
        re.match(r"\w+\.(command|group)\b", ast.unparse(each)) for each in node.decorator_list
    )
