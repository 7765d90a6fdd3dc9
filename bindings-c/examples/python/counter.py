"""A replicated counter. Each line of a client's input is a command that adds 1, but for "?", which is a query.

python counter.py GROUP TOML FOUNDERS DIRECTORY    # a replica
python counter.py GROUP TOML                       # a client
"""

import sys
from typing import BinaryIO

import vcast


class Counter(vcast.Machine):
    count = 0

    def on_command(self, context: vcast.Context, session: int, command: bytes) -> None:
        self.count += 1
        context.reply(b"%d" % self.count)

    def query(self, question: bytes) -> bytes:
        return b"%d" % self.count

    def save(self, to: BinaryIO) -> None:
        to.write(b"%d" % self.count)

    def load(self, source: BinaryIO) -> None:
        self.count = int(source.read())


def main(group: str, toml: str, founders: str = "", directory: str = "") -> None:
    with vcast.Node(toml=toml) as node:
        if directory:
            journal = vcast.Journal(directory, snapshot_bytes=64 << 10)
            node.replicate(group, Counter(), founders=int(founders), journal=journal).run()
            return
        with node.session(group) as session:
            for line in sys.stdin.buffer:
                ask = session.query if line == b"?\n" else session.call
                print(ask(line.removesuffix(b"\n")).decode(), flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 5):
        sys.exit("usage: counter.py GROUP TOML [FOUNDERS DIRECTORY]")
    main(*sys.argv[1:])
