"""The exceptions, one for each error that a program may want to tell from the rest."""

from enum import IntEnum

from ._values import Reason


class Error(Exception):
    """Any error of vcast. `code` is its vcast_result."""

    code: int


class Full(Error):
    """Back-pressure: nothing was sent. Read events, and send again after Writable."""

    code = 1


class TimedOut(Error, TimeoutError):
    """The time ran out."""

    code = 2


class Closed(Error):
    """The group was left, or the node was closed."""

    code = 3


class TooLarge(Error, ValueError):
    """The message is larger than half a ring."""

    code = 4


class InDoubt(Error):
    """The member departed before the message was known to be stable. From a close: before they all were."""

    code = 5


class Cancelled(Error):
    """The state transfer is off, because the joiner or this member departed."""

    code = 6


class Refused(Error):
    """The node cannot be in `group`. Its other groups go on."""

    code = 7
    group: str
    reason: Reason


class InvalidArgument(Error, ValueError):
    """An argument is out of range."""

    code = 9


class WrongState(Error):
    """The call does not fit the object's state, or this thread."""

    code = 10


class ConfigError(Error, ValueError):
    """A bad setting, name or config file."""

    code = 11


class Forked(Error):
    """The object was made before a fork, and this is the child."""

    code = 16


class JournalError(Error):
    """A journal's directory or a snapshot cannot be used, or is damaged."""

    code = 19


class Halted(Error):
    """A replica or a replay has stopped, because of its machine or what the journal holds."""

    code = 20


class SessionEnded(Error):
    """The session has ended for another cause than a close, and never reopens."""

    code = 21


class Fate(IntEnum):
    """What became of a command. One that is NOT_DONE is safe to send again in another session."""

    DONE = 0
    NOT_DONE = 1
    UNKNOWN = 2


# The codes of the failures that a session survives.
_SURVIVED = {Reason.REPLY_TOO_LARGE: TooLarge.code, Reason.QUERY_FAILED: 22}


class NoReply(SessionEnded):
    """A command or query will have no reply. The session goes on only after REPLY_TOO_LARGE or QUERY_FAILED."""

    def __init__(self, message: str, fate: Fate, reason: Reason) -> None:
        super().__init__(message, fate, reason)
        self.fate, self.reason = fate, reason
        self.code = _SURVIVED.get(reason, SessionEnded.code)

    def __str__(self) -> str:
        return str(self.args[0])


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}


def from_code(code: int, message: str) -> Error:
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error
