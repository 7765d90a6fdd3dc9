"""What groups and services say about the messages that they sent."""

from abc import ABC, abstractmethod
from contextlib import suppress

from . import _native
from ._arguments import Seconds, integer, wrong_type
from ._errors import TimedOut
from ._room import Room
from ._values import Ticket
from ._waiting import wait


class Tickets(ABC):
    _room: Room

    @abstractmethod
    def _wait_stable(self, ticket: _native.Ticket, nanoseconds: int) -> None: ...

    def wait_stable(self, ticket: Ticket, timeout: Seconds | None = None) -> None:
        """Waits until every member holds the message. Raises TimedOut, or InDoubt if that can never be known."""
        if not isinstance(ticket, tuple):
            raise wrong_type("ticket", ticket, "pass the Ticket that a send returned")
        life, sequence = ticket
        raw = _native.Ticket(integer("the ticket's life", life, 32), integer("the ticket's sequence", sequence, 64))
        wait(lambda nanoseconds: self._wait_stable(raw, nanoseconds), timeout)

    async def wait_stable_async(self, ticket: Ticket) -> None:
        """Like `wait_stable`, for asyncio."""
        await self._room.retry(lambda: self.wait_stable(ticket, 0), TimedOut)

    def is_stable(self, ticket: Ticket) -> bool:
        """Whether every member holds the message. Raises InDoubt if that can never be known."""
        with suppress(TimedOut):
            self.wait_stable(ticket, 0)
            return True
        return False
