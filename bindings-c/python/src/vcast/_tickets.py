"""What groups and services say about the messages that they sent."""

from abc import ABC, abstractmethod
from contextlib import suppress

from . import _native
from ._errors import TimedOut
from ._values import Ticket
from ._waiting import wait


class Tickets(ABC):
    @abstractmethod
    def _wait_stable(self, ticket: _native.Ticket, nanoseconds: int) -> None: ...

    def wait_stable(self, ticket: Ticket, timeout: float | None = None) -> None:
        """Waits until every member holds the message. Raises TimedOut, or InDoubt if that can never be known."""
        wait(lambda nanoseconds: self._wait_stable(_native.Ticket(*ticket), nanoseconds), timeout)

    def is_stable(self, ticket: Ticket) -> bool:
        """Whether every member holds the message. Raises InDoubt if that can never be known."""
        with suppress(TimedOut):
            self.wait_stable(ticket, 0)
            return True
        return False
