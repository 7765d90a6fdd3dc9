"""The wait for a group's first view."""

from ._arguments import Seconds
from ._backlog import Expected
from ._errors import Closed, from_code
from ._room import Room
from ._values import View
from ._waiting import deadline_after


class FirstView:
    _room: Room
    _first_view: Expected[View]

    def wait_joined(self, timeout: Seconds | None = None) -> View:
        """Waits for the first view, which is an event all the same. Raises TimedOut, Refused or Closed."""
        return self._room.backlog().wait(self._first_view, deadline_after(timeout))

    async def wait_joined_async(self) -> View:
        """Like `wait_joined`, for asyncio."""
        return await self._room.backlog().wait_async(self._first_view)

    def _expect_no_view(self) -> None:
        self._first_view.give(from_code(Closed.code, "the group was left before its first view"))
