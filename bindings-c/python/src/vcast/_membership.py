"""A group as it is seen from outside."""

from ctypes import POINTER, byref
from dataclasses import dataclass

from . import _native
from ._values import Member


@dataclass(frozen=True, slots=True)
class MemberInfo:
    """The condition of one member, as of its latest heartbeat."""

    member: Member
    address: str
    version: str | None  # None if its engine did not answer this node
    reachable: bool
    has_state: bool
    syncing: bool
    holds_token: bool
    unread_bytes: int
    stuck_for: float  # the seconds for which its application has read none of those
    holds_back: bool
    leader: bool
    voter: bool | None  # None but in a journaled group
    lag: int | None  # entries behind the leader, in a journaled group


@dataclass(frozen=True, slots=True)
class Membership:
    """A group's latest view and the condition of its members, oldest first."""

    lineage: int
    number: int
    has_quorum: bool
    floor: int
    members: tuple[MemberInfo, ...]


def copy_membership(handle: _native.Handle) -> Membership:
    pointer = POINTER(_native.MembershipInfo)()
    _native.membership_get(handle, byref(pointer))
    raw = pointer[0]
    members = tuple(_copy_member(member[0]) for member in raw.members[: raw.member_count])
    return Membership(raw.lineage, raw.number, raw.has_quorum, raw.floor, members)


def _copy_member(raw: _native.MemberInfo) -> MemberInfo:
    return MemberInfo(
        member=Member(raw.name.decode(), bytes(raw.incarnation)),
        address=raw.address.decode(),
        version=None if raw.version is None else raw.version.decode(),
        reachable=raw.reachable,
        has_state=raw.has_state,
        syncing=raw.syncing,
        holds_token=raw.holds_token,
        unread_bytes=raw.unread_bytes,
        stuck_for=raw.stuck_ns / 1e9,
        holds_back=raw.holds_back,
        leader=raw.leader,
        voter=None if raw.voter < 0 else bool(raw.voter),
        lag=None if raw.lag < 0 else raw.lag,
    )
