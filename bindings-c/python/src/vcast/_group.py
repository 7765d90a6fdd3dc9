"""The sending side of a group."""

from collections.abc import Sequence
from ctypes import byref

from . import _native
from ._arguments import Data, Seconds, choice
from ._sender import Sender
from ._tickets import Tickets
from ._values import Order, Ticket
from ._views import FirstView


class Group(Sender, Tickets, FirstView, kind="group"):
    """Sends to one group. Calls from several threads take turns. As a context manager, it leaves at the end."""

    def send(self, data: Data, order: Order = Order.TOTAL, *, timeout: Seconds | None = None) -> Ticket:
        """Multicasts a message, or raises Full if there is no room within `timeout`.

        Unread messages take up that room, so it also raises Full while events are pending and no
        other thread is receiving: read events, and send again.
        """
        return self._send(data, timeout, choice("order", order, Order))

    def send_many(self, messages: Sequence[Data], order: Order = Order.TOTAL, *, timeout: Seconds | None = None) -> int:
        """Sends the first few of `messages`, and returns how many. It waits and raises only for the first."""
        return self._send_many(messages, timeout, choice("order", order, Order))

    async def send_async(self, data: Data, order: Order = Order.TOTAL) -> Ticket:
        """Multicasts a message once there is room. If it is cancelled, nothing was sent."""
        return await self._room.retry(lambda: self.send(data, order, timeout=0))

    def _wait_stable(self, ticket: _native.Ticket, nanoseconds: int) -> None:
        with self._handle.lock:
            _native.group_wait_stable(self._handle, byref(ticket), nanoseconds)

    def leave(self) -> None:
        """Starts to leave, after the messages sent so far. Left is the group's last event."""
        super().leave()
        self._expect_no_view()

    def force(self) -> None:
        """Makes this side of a lost quorum go on in a new lineage. Use it only if the others are gone for good."""
        with self._handle.lock:
            _native.group_force(self._handle)
