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


class JournalOption(IntEnum):
    FROM = 0
    STATE = 1
    SEND_ONLY = 2
    STANDBY = 3
    VERSION = 4
    RETAIN_BYTES = 5
    RETAIN_NS = 6
    SESSION_TIMEOUT_NS = 7
    SNAPSHOT_BYTES = 8


class InputKind(IntEnum):
    COMMAND = 1
    SUBSCRIBED = 2
    OPENED = 3
    CLOSED = 4
    TIMER = 5
    VERSION = 6
    QUERY = 7
    SAVE = 8
    LOAD = 9


class OutputKind(IntEnum):
    REPLY = 1
    ANSWER = 2
    PUSH = 3
    SUBSCRIBED = 4
    PUBLISHED = 5
    NO_REPLY = 6
    NO_ANSWER = 7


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


class Input(Structure):
    _fields_ = (
        ("kind", c_int),
        ("session", u64),
        ("bytes", Bytes),
        ("timer", u64),
        ("index", u64),
        ("time_us", u64),
        ("version", u32),
    )


class Output(Structure):
    _fields_ = (
        ("bytes", Bytes),
        ("number", u64),
        ("sequence", u64),
        ("kind", c_int),
        ("fate", c_int),
        ("reason", c_int),
    )


class ReplicaStatus(Structure):
    _fields_ = (
        ("index", u64),
        ("snapshot_index", u64),
        ("diverged_at", u64),
        ("leader", c_bool),
        ("caught_up", c_bool),
    )


Machine = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)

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
journal_new = _fallible("journal_new", c_char_p, u32, _p)
journal_set = _fallible("journal_set", _p, u32, u64)
node_join_journal = _fallible("node_join_journal", _p, c_char_p, _p, _p)
node_listen_from = _fallible("node_listen_from", _p, c_char_p, u64, _p)
group_save_snapshot = _fallible("group_save_snapshot", _p, u64, _p)
group_release = _fallible("group_release", _p, u64)
group_add_voter = _fallible("group_add_voter", _p, c_char_p)
group_remove_voter = _fallible("group_remove_voter", _p, c_char_p)
reader_open = _fallible("reader_open", c_char_p, u64, c_bool, _p)
reader_next = _fallible("reader_next", _p, _p)
node_replicate = _fallible("node_replicate", _p, c_char_p, _p, _p)
replica_step = _fallible("replica_step", _p, Machine, _p, c_int64)
replica_stop = _fallible("replica_stop", _p)
replica_get_status = _fallible("replica_get_status", _p, _p)
replica_request_snapshot = _fallible("replica_request_snapshot", _p)
replica_add_voter = _fallible("replica_add_voter", _p, c_char_p)
replica_remove_voter = _fallible("replica_remove_voter", _p, c_char_p)
replica_force = _fallible("replica_force", _p)
replay = _fallible("replay", c_char_p, u64, Machine, _p, _p, _p)
context_reply = _fallible("context_reply", _p, c_char_p, c_size_t)
context_push = _fallible("context_push", _p, u64, c_char_p, c_size_t)
context_publish = _fallible("context_publish", _p, c_char_p, c_size_t, _p)
context_schedule = _fallible("context_schedule", _p, u64, u64)
context_cancel = _fallible("context_cancel", _p, u64, _p)
context_close = _fallible("context_close", _p, u64)
context_write = _fallible("context_write", _p, c_char_p, c_size_t)
context_read = _fallible("context_read", _p, _p, c_size_t, _p)
node_session = _fallible("node_session", _p, c_char_p, _p)
session_send = _fallible("session_send", _p, c_char_p, c_size_t, _p)
session_send_batch = _fallible("session_send_batch", _p, _p, c_size_t, _p, _p)
session_query = _fallible("session_query", _p, c_char_p, c_size_t, _p)
session_subscribe = _fallible("session_subscribe", _p, _p)
session_recv = _fallible("session_recv", _p, c_int64, _p, _p)
session_fd = _fallible("session_fd", _p, _p)
session_leave = _fallible("session_leave", _p)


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
