"""The chat programs of all languages form one group. .ci/languages builds them into VCAST_CHATS, and runs this."""

import os
import subprocess
import time
from pathlib import Path

import pytest

LANGUAGES = ["rust", "c", "cpp", "python", "go", "java"]
LINES = 300


class Room:
    def __init__(self, folder):
        self.folder, self.group = folder, f"chat-{os.urandom(8).hex()}"
        self.members, self.said = {}, {name: [] for name in LANGUAGES}

    def start(self, name):
        # With so small a ring, the history is larger than the ring and the senders meet back-pressure.
        toml = f"name = '{name}'\nring_size = '64 KiB'\nfailure_timeout = '10s'\nslow_timeout = '1min'"
        command = [Path(os.environ["VCAST_CHATS"], f"chat-{name}"), self.group, str(len(LANGUAGES)), toml]
        with (self.folder / name).open("w") as output:
            self.members[name] = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output, encoding="utf-8")

    def say(self, names):
        for _ in range(LINES):
            for name in names:
                self.said[name].append(f"línea {len(self.said[name])} {os.urandom(20).hex()}")
                print(self.said[name][-1], file=self.members[name].stdin, flush=True)

    def transcript(self, name):
        return (self.folder / name).read_bytes()

    def wait_for(self, names, holds):
        deadline = time.monotonic() + 60
        while late := [name for name in names if not holds(self.transcript(name))]:
            assert time.monotonic() < deadline, f"{late} did not catch up"
            assert [self.members[name].poll() for name in late] == [None] * len(late)
            time.sleep(0.02)

    def settle(self, names):
        last = [f"{name}: {self.said[name][-1]}\n".encode() for name in names]
        self.wait_for(names, lambda transcript: all(line in transcript for line in last))

    def kill(self, name):
        self.members[name].kill()
        self.members[name].communicate()


@pytest.fixture
def room(tmp_path):
    room = Room(tmp_path)
    yield room
    for member in room.members.values():
        member.kill()
        member.wait()


def test_each_is_killed_and_rejoins_with_state_and_all_agree(room):
    for name in LANGUAGES:
        room.start(name)
    room.say(LANGUAGES)
    room.settle(LANGUAGES)

    # The oldest member goes first, so each language is a joiner once, and the donor changes.
    for victim in sorted(LANGUAGES):
        others = [name for name in LANGUAGES if name != victim]
        room.say(others)
        room.kill(victim)
        room.say(others)
        room.start(victim)
        room.say(LANGUAGES)
        room.settle(LANGUAGES)

    for member in room.members.values():
        member.communicate(timeout=60)
        assert member.returncode == 0
    [agreed] = {room.transcript(name) for name in LANGUAGES}
    heard = {name: [] for name in LANGUAGES}
    for line in agreed.decode().splitlines():
        name, text = line.split(": ")
        heard[name].append(text)
    assert heard == room.said
