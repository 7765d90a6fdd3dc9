"""Durations are seconds everywhere, and an argument of the wrong type is named."""

import re
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import pytest
from conftest import Member

import vcast

SETTINGS = Path(__file__).parents[3] / "docs" / "configuration.md"


def test_every_duration_among_the_settings_takes_seconds() -> None:
    durations = re.findall(r'(?m)^\| `(\w+)` \| `"[\d.]+ ?(?:us|ms|s|min|h|days?)"`', SETTINGS.read_text())
    assert "retention_time" in durations
    for key in durations:
        vcast.Node(**{key: 1.5}).close()
    with pytest.raises(vcast.ConfigError, match="50ms"):
        vcast.Node(failure_timeout=0.049)
    vcast.Node(failure_timeout=0.05, slow_timeout=2, retention_time=timedelta(minutes=1)).close()


def test_a_timeout_can_be_a_timedelta(alone: Member) -> None:
    with pytest.raises(vcast.TimedOut):
        alone.events.recv(timedelta(milliseconds=1))


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (lambda member: member.group.send("text"), r"data is of type str; pass text\.encode\(\)"),
        (lambda member: member.group.send(5), "data is of type int"),
        (lambda member: member.group.send(b"", "total"), "order is of type str; pass one of Order.FIFO"),
        (lambda member: member.group.send(b"", vcast.Collect.ALL), "order is of type Collect"),
        (lambda member: member.group.send(b"", timeout="1s"), "timeout is of type str; pass a number of seconds"),
        (lambda member: member.group.send_many(b"one"), "messages is of type bytes"),
        (lambda member: member.group.wait_stable(1), "ticket is of type int"),
        (lambda member: member.node.join(7, founders=1), "name is of type int"),
        (lambda member: member.node.join("g", founders="3"), "founders is of type str"),
        (lambda member: member.node.connect("g").call(b"", vcast.Order.SAFE, timeout=1), "collect is of type Order"),
        (lambda member: member.node.connect("g").call(b"", vcast.Collect.ALL, timeout=None), "timeout is of type None"),
        (lambda member: member.node.serve("g", founders=9).reply(b"token", b""), "request is of type bytes"),
        (lambda member: vcast.Node(peers=[("host", 1)]), "peers is of type list"),
        (lambda member: vcast.Node(name=b"a"), "name is of type bytes"),
    ],
)
def test_a_wrong_type_is_named(alone: Member, mistake: Callable[[Member], object], told: str) -> None:
    with pytest.raises(TypeError, match=told):
        mistake(alone)


@pytest.mark.parametrize("journal", [None, vcast.Journal(None)])
def test_negative_founders_are_named(alone: Member, journal: vcast.Journal | None) -> None:
    with pytest.raises(vcast.InvalidArgument, match="-1 founders cannot be; give the group's full size"):
        alone.node.join("g", founders=-1, journal=journal)


def test_a_number_does_not_wrap_around(alone: Member) -> None:
    with pytest.raises(vcast.InvalidArgument):
        alone.group.send(b"", 2**32 + 2)
