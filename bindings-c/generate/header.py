"""Reads vcast.h. It relies on the layout that cbindgen gives it, and is no parser for C in general."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "Code generated from vcast.h by bindings-c/generate. DO NOT EDIT."

_COMMENT = r"((?:^ *//.*\n)*)"


@dataclass(frozen=True)
class Constant:
    name: str  # without the prefix that its enum's constants share
    value: int
    doc: str


@dataclass(frozen=True)
class Enum:
    name: str  # without "vcast_", as are the names of structs and functions
    doc: str
    constants: list[Constant]


@dataclass(frozen=True)
class Variable:
    """A field or a parameter."""

    type: str
    name: str
    is_array: bool


@dataclass(frozen=True)
class Struct:
    name: str
    fields: list[Variable]


@dataclass(frozen=True)
class Function:
    name: str
    result: str
    parameters: list[Variable]


def pascal_case(name: str) -> str:
    return name.title().replace("_", "")


def camel_case(name: str) -> str:
    return name[0].lower() + pascal_case(name)[1:]


def comment(text: str, prefix: str) -> str:
    return textwrap.fill(text, 116, initial_indent=prefix, subsequent_indent=prefix) + "\n"


def enums() -> list[Enum]:
    found = []
    for doc, name, body in re.findall(_COMMENT + r"typedef enum vcast_(\w+) \{\n([^}]*)\}", _text(), re.MULTILINE):
        lines = re.findall(_COMMENT + r" *VCAST_(\w+) = (\d+),", body, re.MULTILINE)
        prefix = lines[-1][1].split("_")[0] + "_"
        constants = [Constant(word.removeprefix(prefix), int(value), _prose(text)) for text, word, value in lines]
        found.append(Enum(name, _prose(doc), constants))
    return found


def structs() -> list[Struct]:
    bodies = re.findall(r"typedef struct vcast_(\w+) \{([^}]*)\}", _code())
    return [Struct(name, [_variable(field) for field in body.split(";")[:-1]]) for name, body in bodies]


def functions() -> list[Function]:
    found = []
    for result, name, parameters in re.findall(r"^(\w[\w ]*[ *])vcast_(\w+)\(([^)]*)\);", _code(), re.MULTILINE):
        listed = [] if parameters == "void" else parameters.split(",")
        found.append(Function(name, result.strip(), [_variable(parameter) for parameter in listed]))
    return found


def _text() -> str:
    return (ROOT / "include" / "vcast.h").read_text(encoding="utf-8")


def _code() -> str:
    return re.sub("//.*", "", _text())


def _prose(lines: str) -> str:
    return " ".join(re.sub(r"(?m)^ *//", "", lines).split())


def _variable(declaration: str) -> Variable:
    [(kind, name, size)] = re.findall(r"^(.*[ *])(\w+)(\[\w+\])?$", declaration.strip())
    return Variable(kind.strip(), name, is_array=bool(size))
