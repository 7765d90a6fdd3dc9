"""Copies a vcast_event out of the library's memory."""

from collections.abc import Iterable
from ctypes import sizeof, string_at

from . import _native
from ._calls import Answer, Collect, Outcome, Reply, Request
from ._native import EventKind
from ._values import (
    Batch,
    Blocked,
    Excluded,
    Gap,
    GroupWarning,
    Left,
    Member,
    Order,
    Origin,
    Reason,
    StatePiece,
    Ticket,
    View,
    Writable,
)

_ORDERS = tuple(Order)


def members(raw: Iterable[_native.Member]) -> tuple[Member, ...]:
    return tuple(Member(member.name.decode(), bytes(member.incarnation)) for member in raw)


def batch(event: _native.Event, view: View) -> Batch:
    """The messages lie in one block, so one copy takes them all, and no call is made per message."""
    spans = memoryview(string_at(event.messages, event.message_count * sizeof(_native.Bytes))).cast("L")
    first = spans[0]
    block = string_at(first, spans[-2] + spans[-1] - first)
    words = iter(spans.tolist())
    payloads = [block[(start := address - first) : start + size] for address, size in zip(words, words, strict=True)]
    origin = Origin(view, view.members[event.sender_rank], _ORDERS[event.order], event.sent_in)
    return Batch(payloads, origin, event.index or None)


def view(event: _native.Event) -> View:
    raw = event.view[0]
    listed = raw.members[: raw.member_count]
    everyone = members(listed)
    return View(
        group=event.group.decode(),
        group_id=event.group_id,
        text=event.text.decode(),
        lineage=raw.lineage,
        number=raw.number,
        members=everyone,
        joined=members(member for member in listed if member.joined),
        left=members(raw.left[: raw.left_count]),
        me=everyone[raw.rank] if raw.rank < len(everyone) else None,
        state_follows=raw.state_follows,
        floor=raw.floor,
        history_may_be_lost=raw.history_may_be_lost,
        index=raw.index or None,
        state_index=raw.state_index or None,
        leader=everyone[raw.leader_rank] if raw.leader_rank < len(everyone) else None,
        voters=tuple(name.decode() for name in raw.voters[: raw.voter_count]),
    )


def request(event: _native.Event, view: View) -> Request:
    raw = event.request[0]
    return Request(
        data=string_at(raw.bytes.data, raw.bytes.len),
        view=view,
        caller=members(event.sender[:1])[0],
        call=raw.token.call,
        order=_ORDERS[event.order],
        collect=Collect(raw.collect),
        responsible=members(raw.responsible[:1])[0] if raw.responsible else None,
        mine=raw.mine,
        takeover=raw.takeover,
        token=bytes(raw.token),
    )


def answer(event: _native.Event) -> Answer:
    raw = event.answer[0]
    said = (string_at(reply.data, reply.len) for reply in raw.replies[: raw.reply_count])
    replies = tuple(map(Reply, members(raw.repliers[: raw.reply_count]), said))
    failed = members(event.members[: event.member_count])
    return Answer(event.group.decode(), raw.call, Outcome(raw.outcome), replies, failed, group_id=event.group_id)


def report(event: _native.Event) -> StatePiece | Writable | Blocked | Excluded | Left | GroupWarning | Gap:
    group, text, reason = event.group.decode(), event.text.decode(), Reason(event.reason)
    number = event.group_id
    match event.kind:
        case EventKind.STATE:
            return StatePiece(
                group, string_at(event.state.data, event.state.len), event.state_complete, group_id=number
            )
        case EventKind.GAP:
            missed = range(event.first_missed, event.first_missed + event.missed_count)
            return Gap(group, text, members(event.sender[:1])[0], missed, group_id=number)
        case EventKind.WRITABLE:
            return Writable(group, group_id=number)
        case EventKind.BLOCKED:
            return Blocked(group, text, members(event.members[: event.member_count]), group_id=number)
        case EventKind.EXCLUDED | EventKind.LEFT:
            kind = Left if event.kind == EventKind.LEFT else Excluded
            return kind(
                group, text, reason, Ticket(event.last_stable.life, event.last_stable.sequence), group_id=number
            )
        case _:
            return GroupWarning(group, text, reason, group_id=number)
