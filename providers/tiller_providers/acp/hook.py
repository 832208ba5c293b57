"""The program that an agent runs before a tool call. It asks Tiller's guard, and exits 2 to refuse.

It runs for every call, so it imports nothing of Tiller's.
"""

import os
import socket
import sys


def main() -> int:
    try:
        with socket.socket(socket.AF_UNIX) as guard:
            guard.connect(sys.argv[1])
            guard.sendall(os.environb.get(b"PATH", b"") + b"\0" + sys.stdin.buffer.read())
            guard.shutdown(socket.SHUT_WR)
            answer = guard.makefile("rb").read()
    except OSError:
        answer = b""
    if answer == b"ok":
        return 0
    sys.stderr.buffer.write(answer or b"Tiller could not check this call, so it was not run.")
    return 2


if __name__ == "__main__":
    sys.exit(main())
