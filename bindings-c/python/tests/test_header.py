"""The ctypes declarations repeat vcast.h, so the C compiler checks them against it."""

import ctypes
import re
import subprocess
from pathlib import Path

import vcast
from vcast import _native

HEADER = Path(__file__).parents[2] / "include" / "vcast.h"
ENUMS = {"ORDER": vcast.Order, "REASON": vcast.Reason, "EVENT": _native.EventKind, "JOIN": _native.JoinFlag}
ENUMS |= {"COLLECT": vcast.Collect, "OUTCOME": vcast.Outcome, "FATE": vcast.Fate}
ENUMS |= {"JOURNAL": _native.JournalOption, "INPUT": _native.InputKind, "OUTPUT": _native.OutputKind}


def snake_case(name: str) -> str:
    return re.sub("(?<=.)(?=[A-Z])", "_", name).lower()


def claims():
    structs = [kind for kind in ctypes.Structure.__subclasses__() if kind.__module__ == _native.__name__]
    assert _native.Event in structs
    for struct in structs:
        c_name = f"vcast_{snake_case(struct.__name__)}"
        yield f"sizeof({c_name}) == {ctypes.sizeof(struct)}"
        for field, kind in struct._fields_:
            yield f"offsetof({c_name}, {field}) == {getattr(struct, field).offset}"
            yield f"sizeof((({c_name} *)0)->{field}) == {ctypes.sizeof(kind)}"
    for prefix, enum in ENUMS.items():
        yield from (f"VCAST_{prefix}_{name} == {int(value)}" for name, value in enum.__members__.items())
    renamed = {
        "INVALID_ARGUMENT": "ARGUMENT",
        "WRONG_STATE": "STATE",
        "CONFIG_ERROR": "CONFIG",
        "JOURNAL_ERROR": "JOURNAL",
    }
    for error in vcast.Error.__subclasses__():
        name = snake_case(error.__name__).upper()
        yield f"VCAST_ERROR_{renamed.get(name, name)} == {error.code}"


def test_layouts_and_numbers_agree():
    source = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims())
    subprocess.run(["cc", "-fsyntax-only", "-include", HEADER, "-xc", "-"], input=source, text=True, check=True)


def test_no_enum_value_is_missing():
    for prefix, enum in ENUMS.items():
        assert set(re.findall(rf"VCAST_{prefix}_(\w+) = ", HEADER.read_text())) == set(enum.__members__)
