"""A company's network on loopback: its own certificate authority, and a SOCKS5 proxy."""

import select
import socket
import socketserver
import ssl
import subprocess
from contextlib import contextmanager, suppress

from support.loopback import running

HOST = "inside.test"  # a name that only the proxy knows


def certificate(folder):
    """The authority's file, and a server's TLS context. Like many real ones, the authority
    has no key usage, which Python's strict mode demands."""

    def make(name, *options):
        key = ["-newkey", "rsa:2048", "-nodes", "-keyout", f"{name}.key", "-subj", f"/CN={name}"]
        openssl("req", "-new", "-config", "cnf", "-out", f"{name}.pem", *key, *options)

    def openssl(*arguments):
        subprocess.run(["openssl", *arguments], cwd=folder, check=True, capture_output=True)

    (folder / "cnf").write_text(
        "[req]\ndistinguished_name=dn\n[dn]\n[ca]\nbasicConstraints=CA:TRUE\n"
        f"[server]\nsubjectAltName=DNS:{HOST},IP:127.0.0.1\n"
    )
    make("ca", "-x509", "-extensions", "ca")
    make("server")
    signer = ["-CA", "ca.pem", "-CAkey", "ca.key", "-set_serial", "1", "-sha256"]
    extensions = ["-extfile", "cnf", "-extensions", "server"]
    openssl("x509", "-req", "-in", "server.pem", "-out", "signed.pem", *signer, *extensions)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "signed.pem", folder / "server.key")
    return folder / "ca.pem", context


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        near = self.request

        def read(count):
            return near.recv(count, socket.MSG_WAITALL)

        read(read(2)[1])
        near.sendall(b"\x05\x00")
        assert read(4) == b"\x05\x01\x00\x03"
        self.server.asked.append((read(read(1)[0]).decode(), int.from_bytes(read(2))))
        with socket.create_connection(("127.0.0.1", self.server.port)) as far, suppress(OSError):
            near.sendall(b"\x05\x00\x00\x01" + bytes(6))
            if self.server.tls:
                near = self.server.tls.wrap_socket(near, server_side=True)
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(1 << 16)):
                        return
                    (far if source is near else near).sendall(data)


@contextmanager
def socks_proxy(server_url, tls=None):
    """It leads every connection to the test's own server. With `tls`, it decrypts on the way."""
    proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Relay)
    proxy.daemon_threads, proxy.asked, proxy.tls = True, [], tls
    proxy.port = int(server_url.rpartition(":")[2])
    proxy.url = f"socks5://127.0.0.1:{proxy.server_address[1]}"
    with running(proxy):
        yield proxy
