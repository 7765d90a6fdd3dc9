"""The sending side of a group."""

from collections.abc import Sequence
from contextlib import suppress
from ctypes import byref

from . import _native
from ._errors import TimedOut
from ._sender import Data, Sender
from ._values import Order, Ticket
from ._waiting import wait


class Group(Sender, kind="group"):
    """Sends to one group. Calls from several threads take turns. As a context manager, it leaves at the end."""

    def send(self, data: Data, order: Order = Order.TOTAL, *, timeout: float | None = None) -> Ticket:
        """Multicasts a message, or raises Full if there is no room within `timeout`.

        Unread messages take up that room, so it also raises Full while events are pending and no
        other thread is receiving: read events, and send again.
        """
        return self._send(data, timeout, order)

    def send_many(self, messages: Sequence[Data], order: Order = Order.TOTAL, *, timeout: float | None = None) -> int:
        """Sends the first few of `messages`, and returns how many. It waits and raises only for the first."""
        return self._send_many(messages, timeout, order)

    async def send_async(self, data: Data, order: Order = Order.TOTAL) -> Ticket:
        """Multicasts a message once there is room. Another task or thread must be receiving events meanwhile."""
        return await self._room.retry(lambda: self.send(data, order, timeout=0))

    def wait_stable(self, ticket: Ticket, timeout: float | None = None) -> None:
        """Waits until every member holds the message. Raises TimedOut, or InDoubt if that can never be known."""

        def attempt(nanoseconds: int) -> None:
            with self._handle.lock:
                _native.group_wait_stable(self._handle, byref(_native.Ticket(*ticket)), nanoseconds)

        wait(attempt, timeout)

    def is_stable(self, ticket: Ticket) -> bool:
        """Whether every member holds the message. Raises InDoubt if that can never be known."""
        with suppress(TimedOut):
            self.wait_stable(ticket, 0)
            return True
        return False

    def force(self) -> None:
        """Makes this side of a lost quorum go on in a new lineage. Use it only if the others are gone for good."""
        with self._handle.lock:
            _native.group_force(self._handle)
