"""What the application is handed. None of it refers to the library's memory."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import count, repeat
from typing import NamedTuple


class Order(IntEnum):
    """How a message is ordered against the others. Each keeps the promises of those before it."""

    FIFO = 0
    CAUSAL = 1
    TOTAL = 2
    SAFE = 3


class Reason(IntEnum):
    """Why a member departed (from 100), was warned (from 200) or was refused (from 300, and DIFFERS)."""

    NONE = 0
    OTHER = 1
    SUSPECTED = 100
    BAD_LINK = 101
    SLOW = 102
    DONOR_LOST = 103
    MISSED = 104
    LINEAGE_LOST = 105
    UNCONFIRMED = 106
    FELL_BEHIND = 107
    HOST_LOST = 108
    STATE_LOST = 120
    NOT_JOINED = 130
    OPEN_CLAIM = 131
    INCONSISTENT = 132
    STATE_NOT_GIVEN = 133
    STATE_UNREAD = 134
    EVICTED = 140
    SLOW_MEMBER = 200
    MULTICAST_LOST = 201
    MULTICAST_BACK = 202
    SMALL_PATH = 203
    TOO_FEW_FOUNDERS = 204
    CANNOT_REACH_ALL = 205
    GROUP_BLOCKED = 206
    DIFFERS = 207
    WRONG_KEY = 208
    NO_KEY = 209
    WIRE_VERSION = 210
    NO_HOST = 211
    BURSTS_LOST = 218
    TOO_MANY_PUBLISHERS = 220
    UNPROVED_PUBLISHER = 221
    SLOW_DONOR = 230
    DONOR_GAVE_UP = 231
    JOINED_WITHOUT_STATE = 232
    LISTENING = 280
    AWAITING_REJOIN = 281
    OUTGROWN = 282
    HISTORY_MAY_BE_LOST = 283
    NOT_ADMITTED = 284
    FLAPPING = 285
    SEND_FAILED = 260
    ADDRESS_CHANGED = 261
    CANNOT_BIND = 262
    NAME_TAKEN = 300
    GROUP_FULL = 301
    NO_STATE = 302
    NO_MEMORY = 303
    JOURNAL_DAMAGED = 290
    NO_GOOD_COPY = 291
    NO_SNAPSHOT = 292
    VOTERS_UNCHANGED = 293
    ENTRIES_MAY_BE_LOST = 294
    NOT_REACHED = 295
    OTHER_JOURNAL = 310
    SAME_JOURNAL = 311
    NOT_RETAINED = 312
    JOURNAL_FAILED = 313
    HAS_JOURNAL = 314
    NO_JOURNAL = 315
    SESSION_CLOSED = 400
    SESSION_EXPIRED = 401
    SESSION_FELL_BEHIND = 402
    SESSION_DISMISSED = 403
    SESSION_FORGOTTEN = 404
    SESSION_REFOUNDED = 405
    TOO_MANY_SESSIONS = 406
    NO_LEADER = 407
    REPLY_TOO_LARGE = 408
    QUERY_FAILED = 409


class Ticket(NamedTuple):
    """Names a message that this node sent. Later messages have greater tickets.

    `life` names the membership that sent it. Those of all groups in a process share one count, from 0.
    """

    life: int
    sequence: int


class Member(NamedTuple):
    """One life of a named process in a group."""

    name: str
    incarnation: bytes


@dataclass(frozen=True, slots=True)
class OfGroup:
    """An event's group: its name, and the `id` of its handle, which is cheaper to compare."""

    group: str
    group_id: int = field(kw_only=True, repr=False)


@dataclass(frozen=True, slots=True)
class _Described(OfGroup):
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class View(_Described):
    """A numbered list of members, oldest first, who have all been handed the same messages before it."""

    lineage: int
    number: int
    members: tuple[Member, ...]
    joined: tuple[Member, ...]
    left: tuple[Member, ...]
    me: Member | None  # None at a client or listener
    state_follows: bool
    floor: int  # the fewest members with the state that failures may leave
    history_may_be_lost: bool
    # The rest is for journaled groups.
    index: int | None = None  # the entry that this view is
    state_index: int | None = None  # the last entry in the state that follows
    leader: Member | None = None
    voters: tuple[str, ...] = ()  # whether or not they are among the members just now


@dataclass(frozen=True, slots=True)
class Gap(_Described):
    """Messages of the topic in `group` were missed for good. `missed` has their numbers, which count from 1."""

    publisher: Member
    missed: range


@dataclass(frozen=True, slots=True)
class Blocked(_Described):
    """There is no quorum. A view or an exclusion ends this."""

    unreachable: tuple[Member, ...]


@dataclass(frozen=True, slots=True)
class Excluded(_Described):
    """This member is out, and joins again unless it was evicted. Its messages after `last_stable` are in doubt."""

    reason: Reason
    last_stable: Ticket


@dataclass(frozen=True, slots=True)
class Left(_Described):
    """This member has left, gracefully if the reason is NONE. No event of the group follows."""

    reason: Reason
    last_stable: Ticket


@dataclass(frozen=True, slots=True)
class GroupWarning(_Described):
    """Something that an operator should know. The group goes on."""

    reason: Reason


@dataclass(frozen=True, slots=True)
class Writable(OfGroup):
    """A send that raised Full is worth trying again."""


@dataclass(frozen=True, slots=True)
class StatePiece(OfGroup):
    """The next piece of the group's state. The last is empty."""

    data: bytes
    last: bool


class Origin(NamedTuple):
    """What the messages of a batch have in common."""

    view: View
    sender: Member
    order: Order
    sent_in: int


class _Delivered:
    __slots__ = ()
    _origin: Origin

    @property
    def group(self) -> str:
        """The group's name."""
        return self._origin.view.group

    @property
    def group_id(self) -> int:
        """The `id` of the group's handle, which is cheaper to compare than its name."""
        return self._origin.view.group_id

    @property
    def view(self) -> View:
        """The view that it is delivered in."""
        return self._origin.view

    @property
    def sender(self) -> Member:
        """The member that sent it."""
        return self._origin.sender

    @property
    def order(self) -> Order:
        """The order that it was sent with."""
        return self._origin.order

    @property
    def sent_in(self) -> int:
        """The number of the last view that the sender had been handed when it sent it, or 0 for none."""
        return self._origin.sent_in


# Not frozen, since that would triple the cost of making one.
@dataclass(slots=True)
class Message(_Delivered):
    """A delivered message."""

    data: bytes
    _origin: Origin = field(repr=False)

    @property
    def index(self) -> int | None:
        """In a journaled group, the index of the entry that it is."""
        return None


@dataclass(slots=True)
class _Entry(Message):
    """Only a journal's messages pay for an index."""

    _index: int

    @property
    def index(self) -> int:
        return self._index


@dataclass(slots=True)
class Batch(_Delivered):
    """One or more messages with one sender, order and view."""

    payloads: list[bytes]
    _origin: Origin = field(repr=False)
    index: int | None = None  # that of the first, in a journaled group

    def __iter__(self) -> Iterator[Message]:
        if self.index:
            return map(_Entry, self.payloads, repeat(self._origin), count(self.index))
        return map(Message, self.payloads, repeat(self._origin))
