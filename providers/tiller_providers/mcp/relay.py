"""The MCP server that an outside agent starts. It copies standard I/O to Tiller's gate."""

import os
import socket
import sys
import threading


def pass_input(gate: socket.socket) -> None:
    try:
        while data := os.read(0, 1 << 16):
            gate.sendall(data)
    finally:
        os._exit(0)


def main() -> None:
    for stream in (0, 1):
        os.set_blocking(stream, True)
    with socket.socket(socket.AF_UNIX) as gate:
        gate.connect(sys.argv[1])
        threading.Thread(target=pass_input, args=[gate], daemon=True).start()
        while data := gate.recv(1 << 16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
