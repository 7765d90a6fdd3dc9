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
    Forked,
    Full,
    InDoubt,
    InvalidArgument,
    Refused,
    TimedOut,
    TooLarge,
    WrongState,
)
from ._events import Event, Events
from ._group import Group
from ._log import forward_log
from ._membership import MemberInfo, Membership
from ._native import version as __version__
from ._node import Node, NodeInfo, create_key_file
from ._service import Client, Listener, Service
from ._state import StateRequest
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
    "Error",
    "Event",
    "Events",
    "Excluded",
    "Forked",
    "Full",
    "Gap",
    "Group",
    "GroupWarning",
    "InDoubt",
    "InvalidArgument",
    "Left",
    "Listener",
    "Member",
    "MemberInfo",
    "Membership",
    "Message",
    "Node",
    "NodeInfo",
    "Notice",
    "Order",
    "Outcome",
    "Reason",
    "Refused",
    "Reply",
    "Request",
    "Service",
    "StatePiece",
    "StateRequest",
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
]
