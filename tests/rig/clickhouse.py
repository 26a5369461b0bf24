"""ClickHouse's HTTP interface, as far as the tests need it, in front of its real engine (chdb).

Prints its URL, and serves until its standard input closes. `POST /rig/fail?style=S&skip=N&rows=M` makes the
reply after the next N end after M rows, under status 200, in one of the ways that ClickHouse has:

tagged  25.11 and later: a block marked `__exception__`, and no last chunk
json    23.8 to 25.10: a last row `{"exception": ...}`
text    older still: the bare message
cut     the connection drops

`GET /rig/queries` lists the queries so far.
"""

import base64
import json
import re
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import chdb

PASSWORDS = {"default": "", "reader": "rig-s3cret-pw"}
NOT_SETTINGS = {"query", "database", "user", "password", "default_format", "query_id", "wait_end_of_query"}
STATUS_OF_CODE = {6: 400, 26: 400, 27: 400, 43: 400, 53: 400, 62: 400, 46: 404, 47: 404, 60: 404, 81: 404, 115: 404}
STATUS_OF_CODE |= {159: 408, 497: 403, 516: 403}
TAG = "qzkhwmvbtrnxcdfj"
LATE = "Code: 241. DB::Exception: Memory limit (total) exceeded. (MEMORY_LIMIT_EXCEEDED)\n"
ENDINGS = {
    "tagged": f"\r\n__exception__\r\n{TAG}\r\n{LATE}{len(LATE)} {TAG}\r\n__exception__\r\n",
    "json": json.dumps({"exception": LATE.strip()}) + "\n",
    "text": LATE,
    "cut": "",
}

data = tempfile.TemporaryDirectory()
lock = threading.Lock()
faults: list[dict[str, str] | None] = []
queries: list[dict[str, str]] = []


def execute(sql: str, options: dict[str, str]) -> bytes:
    """Runs one query on a connection of its own, so that its settings end with it."""
    parameters = {name.removeprefix("param_"): value for name, value in options.items() if name.startswith("param_")}
    settings = {name: value for name, value in options.items() if name not in NOT_SETTINGS and name[:6] != "param_"}
    connection = chdb.connect(data.name)
    try:
        connection.query(f"USE `{options.get('database', 'default')}`")
        if settings:
            connection.query("SET " + ", ".join(f"{name} = '{value}'" for name, value in settings.items()))
        return bytes(connection.query(sql, options.get("default_format", "TabSeparated"), params=parameters).bytes())
    finally:
        connection.close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        self.serve("", {"readonly": "2"})

    def do_POST(self) -> None:
        self.serve(self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(), {})

    def serve(self, body: str, implied: dict[str, str]) -> None:
        url = urlsplit(self.path)
        options = implied | dict(parse_qsl(url.query, keep_blank_values=True))
        for header, option in (("X-ClickHouse-Database", "database"), ("X-ClickHouse-Format", "default_format")):
            if header in self.headers:
                options[option] = self.headers[header]
        sql = "\n".join(part for part in (options.get("query"), body) if part)
        with lock:
            if url.path == "/rig/fail":
                faults[:] = [None] * int(options["skip"]) + [options]
                self.reply(200, b"")
            elif url.path == "/rig/queries":
                self.reply(200, json.dumps(queries).encode())
            elif url.path == "/ping" or not sql:
                self.reply(200, b"Ok.\n")
            else:
                self.query(sql, options)

    def login(self, options: dict[str, str]) -> tuple[str, str]:
        if "X-ClickHouse-User" in self.headers:
            return self.headers["X-ClickHouse-User"], self.headers.get("X-ClickHouse-Key", "")
        if "Authorization" in self.headers:
            user, _, password = base64.b64decode(self.headers["Authorization"].split()[-1]).decode().partition(":")
            return user, password
        return options.get("user", "default"), options.get("password", "")

    def query(self, sql: str, options: dict[str, str]) -> None:
        user, password = self.login(options)
        if PASSWORDS.get(user) != password:
            self.refuse(f"Code: 516. DB::Exception: {user}: Authentication failed. (AUTHENTICATION_FAILED)")
            return
        queries.append(options | {"query": sql, "user": user})
        try:
            rows = execute(sql, {"readonly": "2"} | options if user == "reader" else options)
        except RuntimeError as error:
            self.refuse(str(error))
            return
        fault = faults.pop(0) if faults else None
        if fault is None:
            self.reply(200, rows)
        else:
            kept = b"".join(rows.splitlines(keepends=True)[: int(fault["rows"])])
            self.reply(200, kept + ENDINGS[fault["style"]].encode(), whole=fault["style"] in ("json", "text"))

    def refuse(self, message: str) -> None:
        found = re.search(r"Code: (\d+)", message)
        code = int(found[1]) if found else 1002
        self.reply(STATUS_OF_CODE.get(code, 500), f"{message}\n".encode(), code=code)

    def reply(self, status: int, body: bytes, code: int | None = None, whole: bool = True) -> None:
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.send_header("X-ClickHouse-Exception-Tag", TAG)
        if code is not None:
            self.send_header("X-ClickHouse-Exception-Code", str(code))
        self.end_headers()
        if body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(body), body))
        if whole:
            self.wfile.write(b"0\r\n\r\n")
        else:
            self.close_connection = True

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged: they would drown the tests' output."""


def main() -> None:
    # The engine shuts down with its last connection.
    keeper = chdb.connect(data.name)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    sys.stdin.read()
    keeper.close()


if __name__ == "__main__":
    main()
