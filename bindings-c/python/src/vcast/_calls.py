"""What the application is handed of requests and their replies."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from ._errors import InDoubt
from ._values import Member, OfGroup, Order, View


class Collect(IntEnum):
    """Whose replies end a call: any one's, most members', all that have not failed, or the responsible one's."""

    FIRST = 0
    MAJORITY = 1
    ALL = 2
    RESPONSIBLE = 3


class Outcome(IntEnum):
    """How a call ended. With any outcome but NOT_SENT, even FAILED, members may have carried out its request."""

    ANSWERED = 0
    FAILED = 1
    TIMED_OUT = 2
    IN_DOUBT = 3
    NOT_SENT = 4


@dataclass(frozen=True, slots=True)
class Request:
    """A delivered request. Reply if it is `mine`. A `takeover` is work that a departed member may have begun."""

    data: bytes
    view: View = field(repr=False)
    caller: Member
    call: int
    order: Order
    collect: Collect
    responsible: Member | None
    mine: bool
    takeover: bool
    token: bytes = field(repr=False)

    @property
    def group(self) -> str:
        """The group's name."""
        return self.view.group

    @property
    def group_id(self) -> int:
        """The `id` of the service's handle."""
        return self.view.group_id


class Reply(NamedTuple):
    """One member's reply."""

    sender: Member
    data: bytes


@dataclass(frozen=True, slots=True)
class Answer(OfGroup):
    """The end of a call, with the members that departed before they replied. Each call has exactly one."""

    call: int
    outcome: Outcome
    replies: tuple[Reply, ...]
    failed: tuple[Member, ...]


class Unanswered(InDoubt):
    """A call ended without the replies that it asked for. `answer` has its outcome, and the replies so far."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self.answer = answer

    def __str__(self) -> str:
        return f"the call ended as {self.answer.outcome.name}, with {len(self.answer.replies)} replies"
