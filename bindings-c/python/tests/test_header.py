"""The ctypes declarations repeat vcast.h, so the C compiler checks them against it."""

import ctypes
import re
import subprocess
from pathlib import Path

import vcast
from vcast import _native

HEADER = Path(__file__).parents[2] / "include" / "vcast.h"
ENUMS = {"ORDER": vcast.Order, "REASON": vcast.Reason, "EVENT": _native.EventKind, "JOIN": _native.JoinFlag}
ENUMS |= {"COLLECT": vcast.Collect, "OUTCOME": vcast.Outcome}


def claims():
    for name in ("Bytes", "Ticket", "Counter", "Member", "View", "Token", "Request", "Answer", "Event", "Info"):
        struct, c_name = getattr(_native, name), f"vcast_{name.lower()}"
        yield f"sizeof({c_name}) == {ctypes.sizeof(struct)}"
        for field, kind in struct._fields_:
            yield f"offsetof({c_name}, {field}) == {getattr(struct, field).offset}"
            yield f"sizeof((({c_name} *)0)->{field}) == {ctypes.sizeof(kind)}"
    for prefix, enum in ENUMS.items():
        yield from (f"VCAST_{prefix}_{name} == {int(value)}" for name, value in enum.__members__.items())
    renamed = {"INVALID_ARGUMENT": "ARGUMENT", "WRONG_STATE": "STATE", "CONFIG_ERROR": "CONFIG"}
    for error in vcast.Error.__subclasses__():
        name = re.sub("(?<=.)(?=[A-Z])", "_", error.__name__).upper()
        yield f"VCAST_ERROR_{renamed.get(name, name)} == {error.code}"


def test_layouts_and_numbers_agree():
    source = "".join(f'_Static_assert({claim}, "{claim}");\n' for claim in claims())
    subprocess.run(["cc", "-fsyntax-only", "-include", HEADER, "-xc", "-"], input=source, text=True, check=True)


def test_no_enum_value_is_missing():
    for prefix, enum in ENUMS.items():
        assert set(re.findall(rf"VCAST_{prefix}_(\w+) = ", HEADER.read_text())) == set(enum.__members__)
