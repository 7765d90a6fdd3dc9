"""The sending side of a group."""

from collections.abc import Sequence
from ctypes import byref

from . import _native
from ._arguments import Data, Seconds, choice, integer
from ._sender import Sender
from ._state import StateWriter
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

    def save_snapshot(self, index: int) -> StateWriter:
        """Starts to store the application's state, which includes the entries up to `index`, with this journal.

        Two snapshots are kept, and the entries before the older one are deleted.
        """
        writer = _native.Handle("state_writer")
        with self._handle.lock:
            _native.group_save_snapshot(self._handle, integer("index", index, 64), writer.output)
        return StateWriter(writer, self._room)

    def release(self, index: int) -> None:
        """Says that the application keeps its own state durably up to `index`, so that those entries may be deleted."""
        with self._handle.lock:
            _native.group_release(self._handle, integer("index", index, 64))

    def add_voter(self, name: str) -> None:
        """Asks that a member of a journaled group become a further voter, once it has caught up. A view tells when."""
        with self._handle.lock:
            _native.group_add_voter(self._handle, _native.c_string(name))

    def remove_voter(self, name: str) -> None:
        """Asks that a voter lose its vote, whether or not it is running."""
        with self._handle.lock:
            _native.group_remove_voter(self._handle, _native.c_string(name))
