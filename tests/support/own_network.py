"""Run as a program inside a network namespace that a test made: serves there, and runs commands.

It takes a folder and a JSON object of `hosts` and `lines`, and prints what came of each line and
what the server was asked. The namespace has no route out, so every address here is the server's.
"""

import fcntl
import json
import socket
import ssl
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from commands import Shop

PUBLIC, PRIVATE = "11.0.0.1", "10.0.0.1"
SIOCSIFADDR = 0x8916
asked = []


class Pages(BaseHTTPRequestHandler):
    def do_GET(self):
        asked.append(self.headers["Host"])
        _, _, target = self.path.partition("/to/")
        self.send_response(302 if target else 200)
        self.send_header("Location", f"http://{target}/")
        self.send_header("Content-Length", "0" if target else "6")
        self.end_headers()
        self.wfile.write(b"" if target else b"served")

    def log_message(self, *_):
        pass


def serve_tls(shop):
    """With a certificate for `listed.test`, which commands find in the project as `ca.crt`."""
    names = "-subj /CN=listed.test -addext subjectAltName=DNS:listed.test"
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ../key"
    shop.host(f"openssl req -x509 {names} {key} -out ca.crt 2>&1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(shop.project / "ca.crt", shop.root / "key")
    server = ThreadingHTTPServer(("0.0.0.0", 443), Pages)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()


def main(folder, given):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    with socket.socket() as control:
        for number, address in enumerate((PUBLIC, PRIVATE)):
            fields = (b"lo:%d" % number, socket.AF_INET, socket.inet_aton(address))
            fcntl.ioctl(control, SIOCSIFADDR, struct.pack("16sH2x4s16x", *fields))
    server = ThreadingHTTPServer(("0.0.0.0", 80), Pages)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    shop = Shop(Path(folder), repository=False)
    serve_tls(shop)
    outcomes = [shop.run(line, agent="s-Ana", hosts=given["hosts"]) for line in given["lines"]]
    said = [[outcome.text, outcome.facts.refused_hosts] for outcome in outcomes]
    print(json.dumps({"outcomes": said, "asked": asked}))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
