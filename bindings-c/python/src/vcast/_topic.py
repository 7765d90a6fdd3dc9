"""The sending side of a topic."""

from collections.abc import Sequence

from ._arguments import Data, Seconds
from ._sender import Sender
from ._values import Ticket


class Topic(Sender, kind="topic"):
    """Publishes to one topic. Calls from several threads take turns. As a context manager, it leaves at the end.

    A topic has no membership, and nothing waits for a subscriber. Each is handed a publisher's
    messages in order, with a Gap in the place of any that it missed.
    """

    def send(self, data: Data, *, timeout: Seconds | None = None) -> Ticket:
        """Publishes a message, or raises Full if the `topic_rate` setting leaves no room within `timeout`.

        At a node that subscribes, its own unread messages take up that room too, as in a group.
        The ticket's sequence is the number by which a Gap would name the message.
        """
        return self._send(data, timeout)

    def send_many(self, messages: Sequence[Data], *, timeout: Seconds | None = None) -> int:
        """Publishes the first few of `messages`, and returns how many. It waits and raises only for the first."""
        return self._send_many(messages, timeout)

    async def send_async(self, data: Data) -> Ticket:
        """Publishes a message once there is room. If it is cancelled, nothing was sent."""
        return await self._room.retry(lambda: self.send(data, timeout=0))
