import os
from contextlib import ExitStack

import pytest

import vcast

PATIENCE = 60


class Member:
    def __init__(self, node, group):
        self.node, self.group, self.events = node, group, node.events

    def next(self, kind):
        """The next event but for warnings and Writable, which must be of this kind."""
        while isinstance(event := self.events.recv(PATIENCE), vcast.GroupWarning | vcast.Writable):
            pass
        assert isinstance(event, kind)
        return event


@pytest.fixture
def join():
    """Starts members of a group that is unique to the test."""
    group = f"python-{os.urandom(8).hex()}"
    with ExitStack() as stack:

        def start(name="a", founders=1, inline=False, **how):
            # A busy machine must not change the view.
            node = vcast.Node(name=name, inline=inline, ring_size="64 KiB", failure_timeout=2, slow_timeout="1h")
            stack.enter_context(node)
            return Member(node, node.join(group, founders=founders, **how))

        yield start


@pytest.fixture
def alone(join):
    """A member that has read its founding view."""
    member = join()
    member.next(vcast.View)
    return member
