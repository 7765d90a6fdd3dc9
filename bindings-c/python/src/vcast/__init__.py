"""Virtually synchronous group multicast.

Processes join a named group, multicast messages to it in FIFO, causal or total order, and are
handed the same views of its membership at the same points among those messages::

    with vcast.Node(name="pricer-1") as node:
        orders = node.join("orders", founders=1)
        orders.send(b"buy 100")
        for event in node.events:
            if isinstance(event, vcast.Message):
                print(event.sender.name, event.data)
                break
"""

from ._backlog import Notice
from ._calls import Answer, Collect, Outcome, Reply, Request, Unanswered
from ._errors import (
    Cancelled,
    Closed,
    ConfigError,
    Error,
    Fate,
    Forked,
    Full,
    Halted,
    InDoubt,
    InvalidArgument,
    JournalError,
    NoReply,
    Refused,
    SessionEnded,
    TimedOut,
    TooLarge,
    WrongState,
)
from ._events import Event, Events
from ._group import Group
from ._journal import Journal, read_journal
from ._log import forward_log
from ._machine import Context, Machine
from ._membership import MemberInfo, Membership
from ._native import version as __version__
from ._node import Node, NodeInfo, create_key_file
from ._replica import Replayed, Replica, ReplicaStatus, replay
from ._service import Client, Listener, Service
from ._session import Push, Session
from ._state import StateRequest, StateWriter
from ._topic import Topic
from ._values import (
    Batch,
    Blocked,
    Excluded,
    Gap,
    GroupWarning,
    Left,
    Member,
    Message,
    Order,
    Reason,
    StatePiece,
    Ticket,
    View,
    Writable,
)

__all__ = [
    "Answer",
    "Batch",
    "Blocked",
    "Cancelled",
    "Client",
    "Closed",
    "Collect",
    "ConfigError",
    "Context",
    "Error",
    "Event",
    "Events",
    "Excluded",
    "Fate",
    "Forked",
    "Full",
    "Gap",
    "Group",
    "GroupWarning",
    "Halted",
    "InDoubt",
    "InvalidArgument",
    "Journal",
    "JournalError",
    "Left",
    "Listener",
    "Machine",
    "Member",
    "MemberInfo",
    "Membership",
    "Message",
    "NoReply",
    "Node",
    "NodeInfo",
    "Notice",
    "Order",
    "Outcome",
    "Push",
    "Reason",
    "Refused",
    "Replayed",
    "Replica",
    "ReplicaStatus",
    "Reply",
    "Request",
    "Service",
    "Session",
    "SessionEnded",
    "StatePiece",
    "StateRequest",
    "StateWriter",
    "Ticket",
    "TimedOut",
    "TooLarge",
    "Topic",
    "Unanswered",
    "View",
    "Writable",
    "WrongState",
    "__version__",
    "create_key_file",
    "forward_log",
    "read_journal",
    "replay",
]
