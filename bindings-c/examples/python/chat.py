"""A chat room. Every member prints the same lines in the same order, and a joiner gets the history.

python chat.py lobby 1 'name = "ann"'
"""

import sys
import threading
from contextlib import suppress

import vcast


def send_input(group: vcast.Group) -> None:
    with group, open(sys.stdin.fileno(), "rb") as lines:
        for line in lines:
            while True:
                with suppress(vcast.Full):
                    group.send(line.removesuffix(b"\n"))
                    break


def main(name: str, founders: str, toml: str = "") -> None:
    history = bytearray()

    def append(text: bytes) -> None:
        history.extend(text)
        sys.stdout.buffer.write(text)
        sys.stdout.flush()

    with vcast.Node(toml=toml) as node:
        group = node.join(name, founders=int(founders), state=True)
        threading.Thread(target=send_input, args=(group,), daemon=True).start()
        for event in node.events:
            match event:
                case vcast.Message():
                    append(b"%s: %s\n" % (event.sender.name.encode(), event.data))
                case vcast.StatePiece():
                    append(event.data)
                case vcast.StateRequest():
                    with suppress(vcast.Cancelled), event:
                        event.write(history)
                case vcast.View() | vcast.Blocked() | vcast.GroupWarning():
                    print(event, file=sys.stderr)
                case vcast.Excluded():
                    print(event, file=sys.stderr)
                    history.clear()
                case vcast.Left() if event.reason:
                    # A close does not report again what this event has told.
                    sys.exit(str(event))
                case vcast.Left():
                    break


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit("usage: chat.py GROUP FOUNDERS [TOML]")
    main(*sys.argv[1:])
