"""A real S3 server (SeaweedFS) on loopback, and a proxy that counts requests and injects faults.

Use these only inside the sandbox, whose network namespace has nothing but loopback.
"""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Literal

BUCKET = "archive"
_PORT = 8333
_DUMMY_KEY = "dummy-key-for-the-local-server"
_START_TIMEOUT_SECONDS = 120

# `503` and `timeout` do not reach the server. The others do, and the client gets no response or half of one.
Fault = Literal["none", "503", "timeout", "lost_response", "truncated_response"]


class S3Server:
    """Starts `weed` with one bucket, and points the environment at it. It ends with the sandbox."""

    def __init__(self) -> None:
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "refusing to run outside the sandbox"
        directory = Path(tempfile.mkdtemp())
        actions = ["Admin", "Read", "Write", "List"]
        credentials = [{"accessKey": _DUMMY_KEY, "secretKey": _DUMMY_KEY}]
        # The tests' own requests are anonymous. The server verifies the signatures of all others.
        identities = [
            {"name": "client", "credentials": credentials, "actions": actions},
            {"name": "anonymous", "actions": actions},
        ]
        (directory / "s3.json").write_text(json.dumps({"identities": identities}))
        self.log_path = directory / "log"
        flags = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", f"-dir={directory}"]
        flags += ["-master.volumeSizeLimitMB=1024", "-volume.max=64", "-master.raftHashicorp"]
        flags += ["-volume.minFreeSpace=100MiB"]
        flags += ["-s3", f"-s3.port={_PORT}", "-s3.port.iceberg=0", f"-s3.config={directory}/s3.json"]
        with self.log_path.open("w") as log:
            subprocess.Popen(["weed", "server", *flags], cwd=directory, stdout=log, stderr=log)
        self._wait_until_writable()
        os.environ.update(
            AWS_ENDPOINT=f"http://127.0.0.1:{_PORT}",
            AWS_ALLOW_HTTP="true",
            AWS_ACCESS_KEY_ID=_DUMMY_KEY,
            AWS_SECRET_ACCESS_KEY=_DUMMY_KEY,
        )

    def send_request(self, method: str, key: str, body: bytes = b"") -> bytes:
        """Send an anonymous request for `key` in the bucket, and return the body of its response."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", _PORT, timeout=60)) as connection:
            connection.request(method, f"/{BUCKET}/{key}", body)
            response = connection.getresponse()
            content = response.read()
        if response.status >= 300:
            raise OSError(f"{method} {key}: {response.status} {content!r}")
        return content

    def list_keys(self, prefix: str) -> list[str]:
        """Return the first 1,000 keys that start with `prefix`."""
        listing = self.send_request("GET", f"?list-type=2&prefix={prefix}").decode()
        return sorted(re.findall("<Key>(.*?)</Key>", listing))

    def _wait_until_writable(self) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                self.send_request("PUT", "")
            with contextlib.suppress(OSError):
                self.send_request("PUT", "ready", b"x" * 4096)
                return
            time.sleep(0.2)
        raise TimeoutError(f"the S3 server did not start:\n{self.log_path.read_text()[-4000:]}")


class S3Proxy(ThreadingHTTPServer):
    """Forwards requests to the `S3Server`, and points the environment at itself."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.requests: list[tuple[str, int]] = []  # The method and the size of the body.
        self.choose_fault: Callable[[str], Fault] = lambda _method: "none"
        self.open_connections: set[_ProxyHandler] = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()
        os.environ["AWS_ENDPOINT"] = f"http://127.0.0.1:{self.server_port}"


class _ProxyHandler(BaseHTTPRequestHandler):
    server: S3Proxy

    def forward_request(self) -> None:
        expected_len = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(expected_len)
        if len(body) < expected_len:
            return
        self.server.requests.append((self.command, len(body)))
        fault = self.server.choose_fault(self.command)
        if fault == "503":
            self.send_error(503)
            return
        if fault == "timeout":
            self.rfile.read()  # Returns when the client gives up.
            return
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", _PORT)) as connection:
            connection.request(self.command, self.path, body, dict(self.headers))
            response = connection.getresponse()
            content = response.read()
        if fault == "lost_response":
            return
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if fault == "truncated_response" else content)

    do_GET = do_PUT = do_POST = do_DELETE = forward_request

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The client was killed.
            super().handle()

    def setup(self) -> None:
        super().setup()
        self.server.open_connections.add(self)

    def finish(self) -> None:
        self.server.open_connections.remove(self)
        super().finish()

    def log_message(self, format: str, *args: object) -> None:
        pass
