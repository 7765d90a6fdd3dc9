"""Members that answer requests, and the processes that use a group without being in it."""

import math
from ctypes import byref, c_uint64, sizeof
from functools import partial
from typing import TypeVar

from . import _native
from ._arguments import Data, Seconds, as_bytes, choice, instance, nanoseconds
from ._backlog import Expected
from ._calls import Answer, Collect, Outcome, Request, Unanswered
from ._errors import InvalidArgument
from ._room import Room
from ._tickets import Tickets
from ._values import Order, Ticket
from ._views import FirstView

P = TypeVar("P", bound="_Part")


class _Part(FirstView):
    def __init__(self, name: str, handle: _native.Handle, room: Room) -> None:
        self._handle, self._room = handle, room
        self.name, self.id = name, _native.id_of(name)

    def leave(self) -> None:
        """Starts to leave. Left is the group's last event, and the calls still open by then end as in doubt."""
        _native.service_leave(self._handle)
        self._expect_no_view()

    def counters(self) -> dict[str, int]:
        """The group's counters at this node."""
        return _native.counters(_native.service_counters, self._handle)

    def __enter__(self: P) -> P:
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def __repr__(self) -> str:
        return f"<vcast.{type(self).__name__} {self.name!r}>"


class Listener(_Part):
    """Follows a group's views and messages through one of its members. It cannot hold the group up."""


class Client(_Part):
    """Calls a service through one of its members, and through another if that one fails."""

    def call(self, data: Data, collect: Collect, *, timeout: Seconds, order: Order = Order.SAFE) -> int:
        """Multicasts a request, or raises Full. Returns the number that its Answer will have, within `timeout`."""
        order, collect = choice("order", order, Order), choice("collect", collect, Collect)
        request, call, limit = as_bytes(data), c_uint64(), nanoseconds("the timeout", timeout)
        _native.service_call(self._handle, order, request, len(request), collect, limit, byref(call))
        return call.value

    async def call_async(self, data: Data, collect: Collect, *, timeout: Seconds, order: Order = Order.SAFE) -> int:
        """Like `call`, but waits for room."""
        return await self._room.retry(lambda: self.call(data, collect, timeout=timeout, order=order))

    def ask(self, data: Data, collect: Collect, *, timeout: Seconds, order: Order = Order.SAFE) -> Answer:
        """Calls, and returns the answer, which is then no event. Raises Full, or Unanswered for any other outcome."""
        return _answered(self._room.backlog().wait(self._expect(data, collect, timeout, order), math.inf))

    async def ask_async(self, data: Data, collect: Collect, *, timeout: Seconds, order: Order = Order.SAFE) -> Answer:
        """Like `ask`, for asyncio. It waits for room before the time-out starts."""
        expected = await self._room.retry(partial(self._expect, data, collect, timeout, order))
        return _answered(await self._room.backlog().wait_async(expected))

    def _expect(self, data: Data, collect: Collect, timeout: Seconds, order: Order) -> Expected[Answer]:
        call = partial(self.call, data, collect, timeout=timeout, order=order)
        return self._room.backlog().expect_answer(self.name, call)


def _answered(answer: Answer) -> Answer:
    if answer.outcome != Outcome.ANSWERED:
        raise Unanswered(answer)
    return answer


class Service(Client, Tickets):
    """A member of a group that answers requests. Any threads may share it."""

    def reply(self, request: Request, data: Data) -> None:
        """Replies, or raises Full. A second reply raises WrongState, and a foreign request InvalidArgument."""
        token, reply = as_bytes(instance("request", request, Request).token), as_bytes(data)
        if len(token) != sizeof(_native.Token):
            raise InvalidArgument("that request has no token; pass one that an event gave")
        _native.service_reply(self._handle, token, reply, len(reply))

    async def reply_async(self, request: Request, data: Data) -> None:
        """Like `reply`, but waits for room."""
        await self._room.retry(partial(self.reply, request, data))

    async def send_async(self, data: Data, order: Order = Order.TOTAL) -> Ticket:
        """Like `send`, but waits for room."""
        return await self._room.retry(partial(self.send, data, order))

    def send(self, data: Data, order: Order = Order.TOTAL) -> Ticket:
        """Multicasts a plain message, or raises Full."""
        message, order, ticket = as_bytes(data), choice("order", order, Order), _native.Ticket()
        _native.service_send_with_ticket(self._handle, order, message, len(message), byref(ticket))
        return Ticket(ticket.life, ticket.sequence)

    def _wait_stable(self, ticket: _native.Ticket, nanoseconds: int) -> None:
        _native.service_wait_stable(self._handle, byref(ticket), nanoseconds)

    def force(self) -> None:
        """Makes this side of a lost quorum go on in a new lineage. Use it only if the others are gone for good."""
        _native.service_force(self._handle)
