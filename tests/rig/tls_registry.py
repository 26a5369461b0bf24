"""An empty schema registry that asks for a client certificate. It prints its URL, and ends when its input closes.

Usage: tls_registry.py KEY_AND_CERTIFICATE CA
"""

import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class NoSubjects(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"[]")


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(sys.argv[1])
tls.load_verify_locations(sys.argv[2])
tls.verify_mode = ssl.CERT_REQUIRED
server = HTTPServer(("127.0.0.1", 0), NoSubjects)
server.socket = tls.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(f"https://127.0.0.1:{server.server_port}", flush=True)
sys.stdin.read()
