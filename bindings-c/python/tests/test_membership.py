import os
import threading

import pytest

import vcast


def admit(join):
    donor = join("a", state=True)
    donor.next(vcast.View)
    joiner = join("b", founders=2, state=True)
    assert joiner.next(vcast.View).state_follows
    assert [member.name for member in donor.next(vcast.View).joined] == ["b"]
    return donor, joiner, donor.next(vcast.StateRequest)


def test_a_joiner_gets_a_state_larger_than_the_ring(join):
    donor, joiner, request = admit(join)
    state, received = os.urandom(1 << 20), b""

    def give():
        with request:
            request.write(state)

    giver = threading.Thread(target=give)
    giver.start()
    while not (piece := joiner.next(vcast.StatePiece)).last:
        received += piece.data
    giver.join()
    assert received == state and request.joiner.name == "b"
    with pytest.raises(vcast.WrongState):
        request.write(b"more")

    with joiner.group:
        ticket = joiner.group.send(b"bye")
    joiner.next(vcast.Message)
    left = joiner.next(vcast.Left)
    assert (left.reason, left.last_stable) == (vcast.Reason.NONE, ticket)
    donor.next(vcast.Message)
    assert [member.name for member in donor.next(vcast.View).left] == ["b"]


def test_an_exception_abandons_the_state(join):
    _, joiner, request = admit(join)
    with pytest.raises(KeyError), request:
        raise KeyError
    assert joiner.next(vcast.Excluded).reason == vcast.Reason.DONOR_LOST


def test_a_refusal_names_its_group_and_reason(alone, join):
    with pytest.raises(vcast.Refused, match="another name") as caught:
        join("a", founders=2).next(vcast.View)
    assert (caught.value.group, caught.value.reason) == (alone.group.name, vcast.Reason.NAME_TAKEN)


def test_waiting_for_founders_is_a_warning(join):
    warning = join(founders=2).events.recv(60)
    assert warning.reason == vcast.Reason.TOO_FEW_FOUNDERS and "1 of 2" in str(warning)


def test_a_closed_node_gives_its_last_events_and_then_errors(alone):
    alone.group.send(b"last")
    alone.node.close()
    assert [type(event) for event in alone.events] == [vcast.Message, vcast.Left]
    with pytest.raises(vcast.Closed):
        alone.group.send(b"late")
