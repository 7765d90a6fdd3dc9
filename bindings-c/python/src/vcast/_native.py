"""vcast.h, for ctypes. Every call releases the GIL."""

import ctypes
import threading
from collections.abc import Callable
from ctypes import POINTER, Structure, byref, c_bool, c_char, c_char_p, c_int, c_int64, c_size_t, c_uint8, c_void_p
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from enum import IntEnum, IntFlag
from pathlib import Path
from typing import Any

from ._arguments import wrong_type
from ._errors import InvalidArgument, from_code
from ._fork import renew_after_fork


class EventKind(IntEnum):
    MESSAGES = 1
    VIEW = 2
    STATE_REQUEST = 3
    STATE = 4
    WRITABLE = 5
    BLOCKED = 6
    EXCLUDED = 7
    LEFT = 8
    WARNING = 9
    GAP = 10
    REQUEST = 11
    ANSWER = 12


class JoinFlag(IntFlag):
    STATE = 1
    SEND_ONLY = 2
    AVAILABLE = 4
    INDEPENDENT = 8


class Bytes(Structure):
    _fields_ = (("data", c_void_p), ("len", c_size_t))


class Ticket(Structure):
    _fields_ = (("life", u32), ("sequence", u64))


class Counter(Structure):
    _fields_ = (("name", c_char * 56), ("value", u64))


class Member(Structure):
    _fields_ = (("name", c_char_p), ("incarnation", c_uint8 * 16), ("joined", c_bool))


class View(Structure):
    _fields_ = (
        ("lineage", u64),
        ("number", u32),
        ("state_follows", c_bool),
        ("rank", c_size_t),
        ("members", POINTER(Member)),
        ("member_count", c_size_t),
        ("left", POINTER(Member)),
        ("left_count", c_size_t),
        ("floor", c_size_t),
        ("history_may_be_lost", c_bool),
        ("index", u64),
        ("state_index", u64),
        ("leader_rank", c_size_t),
        ("voters", POINTER(c_char_p)),
        ("voter_count", c_size_t),
    )


class Token(Structure):
    _fields_ = (("caller", c_uint8 * 16), ("call", u64), ("life", u32), ("kind", u32))


class Request(Structure):
    _fields_ = (
        ("bytes", Bytes),
        ("token", Token),
        ("responsible", POINTER(Member)),
        ("collect", c_int),
        ("mine", c_bool),
        ("takeover", c_bool),
    )


class Answer(Structure):
    _fields_ = (
        ("call", u64),
        ("outcome", c_int),
        ("reply_count", c_size_t),
        ("repliers", POINTER(Member)),
        ("replies", POINTER(Bytes)),
    )


class Event(Structure):
    _fields_ = (
        ("kind", c_int),
        ("reason", c_int),
        ("group", c_char_p),
        ("text", c_char_p),
        ("view", POINTER(View)),
        ("messages", c_void_p),
        ("message_count", c_size_t),
        ("sender", POINTER(Member)),
        ("sender_rank", c_size_t),
        ("order", c_int),
        ("sent_in", u32),
        ("members", POINTER(Member)),
        ("member_count", c_size_t),
        ("state", Bytes),
        ("last_stable", Ticket),
        ("state_complete", c_bool),
        ("first_missed", u64),
        ("missed_count", u64),
        ("request", POINTER(Request)),
        ("answer", POINTER(Answer)),
        ("group_id", u64),
        ("index", u64),
    )


class Info(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("interface", c_char_p),
        ("address", c_char_p),
        ("transport", c_char_p),
        ("socket_buffer", c_size_t),
        ("max_datagram", c_size_t),
        ("multicast", c_bool),
    )


class MemberInfo(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("incarnation", c_uint8 * 16),
        ("address", c_char_p),
        ("version", c_char_p),
        ("unread_bytes", u64),
        ("stuck_ns", u64),
        ("lag", c_int64),
        ("voter", c_int),
        ("reachable", c_bool),
        ("has_state", c_bool),
        ("syncing", c_bool),
        ("holds_token", c_bool),
        ("holds_back", c_bool),
        ("leader", c_bool),
    )


class MembershipInfo(Structure):
    _fields_ = (
        ("lineage", u64),
        ("number", u32),
        ("has_quorum", c_bool),
        ("floor", c_size_t),
        ("members", POINTER(POINTER(MemberInfo))),
        ("member_count", c_size_t),
    )


_library = ctypes.CDLL(str(Path(__file__).with_name("libvcast.so")))


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = _library[f"vcast_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


_last_error = _declare("last_error", c_char_p)
version: str = _declare("version", c_char_p)().decode()


def _check(code: int) -> None:
    if code:
        raise from_code(code, _last_error().decode())


def _fallible(name: str, *arguments: Any) -> Callable[..., None]:
    # ctypes passes the C int to a result type that is a function.
    function: Callable[..., None] = _declare(name, _check, *arguments)
    return function


_p = c_void_p
config_from_toml = _fallible("config_from_toml", c_char_p, _p)
config_load = _fallible("config_load", c_char_p, _p)
config_set = _fallible("config_set", _p, c_char_p, c_char_p)
key_file_create = _fallible("key_file_create", c_char_p)
set_log_fd = _fallible("set_log_fd", c_int, u32)
node_open = _fallible("node_open", _p, u32, _p, _p)
node_join = _fallible("node_join", _p, c_char_p, u32, u32, _p)
node_publish = _fallible("node_publish", _p, c_char_p, _p)
node_subscribe = _fallible("node_subscribe", _p, c_char_p, u32, _p)
node_poll = _fallible("node_poll", _p, c_int64)
node_watch = _fallible("node_watch", _p, _p)
node_info = _fallible("node_info", _p, _p)
node_counters = _fallible("node_counters", _p, _p, c_size_t, _p)
node_close = _fallible("node_close", _p)
node_members = _fallible("node_members", _p, c_char_p, c_int64, _p)
node_evict = _fallible("node_evict", _p, c_char_p, c_char_p, c_int64)
membership_get = _fallible("membership_get", _p, _p)
group_id = _fallible("group_id", c_char_p, _p)
group_wait_stable = _fallible("group_wait_stable", _p, _p, c_int64)
group_force = _fallible("group_force", _p)
node_serve = _fallible("node_serve", _p, c_char_p, u32, u32, _p)
node_connect = _fallible("node_connect", _p, c_char_p, _p)
node_listen = _fallible("node_listen", _p, c_char_p, c_bool, _p)
service_call = _fallible("service_call", _p, u32, c_char_p, c_size_t, u32, c_int64, _p)
service_reply = _fallible("service_reply", _p, c_char_p, c_char_p, c_size_t)
service_send_with_ticket = _fallible("service_send_with_ticket", _p, u32, c_char_p, c_size_t, _p)
service_wait_stable = _fallible("service_wait_stable", _p, _p, c_int64)
service_counters = _fallible("service_counters", _p, _p, c_size_t, _p)
service_leave = _fallible("service_leave", _p)
service_force = _fallible("service_force", _p)
events_recv = _fallible("events_recv", _p, c_int64, _p)
events_fd = _fallible("events_fd", _p, _p)
events_take_writer = _fallible("events_take_writer", _p, _p)
events_refusal = _fallible("events_refusal", _p, _p, _p)
state_writer_write = _fallible("state_writer_write", _p, c_char_p, c_size_t, c_int64, _p)
state_writer_finish = _fallible("state_writer_finish", _p)


class SenderCalls:
    """The calls that groups and topics both have. Only a group's take an order."""

    def __init__(self, kind: str) -> None:
        order = [u32] if kind == "group" else []
        self.send = _fallible(f"{kind}_send", _p, *order, c_char_p, c_size_t, c_int64, _p)
        self.send_batch = _fallible(f"{kind}_send_batch", _p, *order, _p, c_size_t, c_int64, _p, _p)
        self.max_message = _fallible(f"{kind}_max_message", _p, _p)
        self.counters = _fallible(f"{kind}_counters", _p, _p, c_size_t, _p)
        self.leave = _fallible(f"{kind}_leave", _p)


class Handle:
    """Owns a C object. A call holds a reference to it, so it is never collected during one.

    Hold `lock` around calls on any object but a node: C allows one thread at a time. A signal handler
    can run while its thread holds the lock, so the lock is re-entrant.
    """

    def __init__(self, kind: str) -> None:
        self._as_parameter_ = c_void_p()
        self.output = byref(self._as_parameter_)
        self.lock = threading.RLock()
        self._free = _declare(f"{kind}_free", None, c_void_p)
        renew_after_fork(self)

    def _after_fork(self) -> None:
        self.lock = threading.RLock()

    def __bool__(self) -> bool:
        return bool(self._as_parameter_)

    def free(self) -> None:
        """Later calls pass NULL, which the library refuses."""
        address, self._as_parameter_.value = self._as_parameter_.value, None
        self._free(address)

    __del__ = free


def c_string(text: str | bytes, name: str = "the name") -> bytes:
    if not isinstance(text, str | bytes):
        raise wrong_type(name, text, "pass a str")
    encoded = text.encode() if isinstance(text, str) else text
    if 0 in encoded:
        raise InvalidArgument(f"{text!r} holds a NUL; remove it")
    return encoded


def id_of(name: str) -> int:
    number = u64()
    group_id(c_string(name), byref(number))
    return number.value


def counters(read: Callable[..., None], handle: Handle) -> dict[str, int]:
    count = c_size_t()
    read(handle, None, 0, byref(count))
    room = (Counter * count.value)()
    read(handle, room, len(room), byref(count))
    return {counter.name.decode(): counter.value for counter in room}
