"""Replicas in each language serve clients in each language. .ci/languages builds the counters into VCAST_CHATS."""

import os
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

import pytest

LANGUAGES = ["c", "cpp", "go", "java", "python"]
# A round of commands outgrows the 64 KiB after which the counters save a snapshot.
COMMANDS = 10
COMMAND = "x" * 2000


class Counter:
    def __init__(self, folder: Path) -> None:
        self.folder, self.group = folder, f"counter-{os.urandom(8).hex()}"
        self.processes: list[subprocess.Popen[str]] = []
        self.replicas: dict[str, subprocess.Popen[str]] = {}
        self.clients = [self.spawn(language, f"client-{language}") for language in LANGUAGES]
        self.count = 0

    def spawn(self, language: str, name: str, *arguments: str | Path) -> subprocess.Popen[str]:
        program = Path(os.environ["VCAST_CHATS"], f"counter-{language}")
        command = [program, self.group, f"name = '{name}'\nfailure_timeout = '2s'", *arguments]
        self.processes.append(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
        )
        return self.processes[-1]

    def start(self, language: str, name: str, founders: int) -> None:
        self.replicas[name] = self.spawn(language, name, str(founders), self.folder / name)

    def kill(self, *names: str) -> None:
        for name in names:
            assert self.replicas[name].poll() is None, f"the replica {name} has stopped by itself"
            self.replicas[name].kill()
        for name in names:
            self.replicas.pop(name).wait()

    def send(self) -> None:
        for client in self.clients:
            print(*[COMMAND] * COMMANDS, sep="\n", file=client.stdin, flush=True)

    def check(self) -> None:
        """Each command that was sent has been applied once, in its client's order, and every client sees them all."""
        replies = [[int(client.stdout.readline()) for _ in range(COMMANDS)] for client in self.clients]
        assert all(own == sorted(own) for own in replies)
        before, self.count = self.count, self.count + COMMANDS * len(self.clients)
        assert sorted(reply for own in replies for reply in own) == list(range(before + 1, self.count + 1))
        for client in self.clients:
            print("?", file=client.stdin, flush=True)
            assert int(client.stdout.readline()) == self.count

    def end_clients(self) -> None:
        for client in self.clients:
            client.communicate()
            assert client.returncode == 0

    def kill_all(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture
def counter(tmp_path: Path) -> Iterator[Counter]:
    counter = Counter(tmp_path)
    # This ends any read that would wait for ever.
    watchdog = threading.Timer(240, counter.kill_all)
    watchdog.start()
    yield counter
    watchdog.cancel()
    counter.kill_all()


def test_five_languages_replicate_through_kills_and_a_full_restart(counter: Counter) -> None:
    for language in LANGUAGES:
        counter.start(language, language, len(LANGUAGES))
    counter.send()
    counter.check()
    for victim in LANGUAGES:
        counter.send()
        counter.kill(victim)
        counter.check()
        counter.start(victim, victim, len(LANGUAGES))
    counter.send()
    counter.kill(*LANGUAGES)
    for language in LANGUAGES:
        counter.start(language, language, len(LANGUAGES))
    counter.check()
    counter.end_clients()
    counter.kill(*LANGUAGES)


def test_each_language_leads_in_turn_from_the_files_of_the_one_before(counter: Counter) -> None:
    for language in [*LANGUAGES, LANGUAGES[0]]:
        counter.start(language, "only", 1)
        counter.send()
        counter.check()
        counter.kill("only")
    assert list((counter.folder / "only").rglob("*snap*"))
