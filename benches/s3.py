"""A SeaweedFS server on loopback, and a relay that counts the requests and bytes that it receives."""

import contextlib
import http.client
import json
import os
import re
import signal
import socket
import socketserver
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from timing import BenchmarkError

BUCKET = "archive"
SERVER_PORT = 8333
DUMMY_KEY = "dummy-key-for-the-local-server"
START_TIMEOUT_SECONDS = 180
REQUEST_LINE = re.compile(rb"(?:GET|PUT|POST|HEAD|DELETE) /\S* HTTP/1\.1\r\n")


def build_client_env(port: int) -> dict[str, str]:
    """Return the variables that point xa-archive, and rclone's remote `store`, at `port` on loopback."""
    endpoint = f"http://127.0.0.1:{port}"
    credentials = {"ACCESS_KEY_ID": DUMMY_KEY, "SECRET_ACCESS_KEY": DUMMY_KEY, "ENDPOINT": endpoint}
    rclone = credentials | {"TYPE": "s3", "PROVIDER": "SeaweedFS", "NO_CHECK_BUCKET": "true"}
    env = {f"AWS_{name}": value for name, value in credentials.items()} | {"AWS_ALLOW_HTTP": "true"}
    return env | {f"RCLONE_CONFIG_STORE_{name}": value for name, value in rclone.items()}


def put_object(key: str, body: bytes = b"") -> bool:
    """Write `key` in the bucket, or with an empty `key` create the bucket. Return whether that succeeded."""
    with (
        contextlib.suppress(OSError, http.client.HTTPException),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", SERVER_PORT, timeout=60)) as connection,
    ):
        connection.request("PUT", f"/{BUCKET}/{key}", body)
        return connection.getresponse().status == http.client.OK
    return False


@contextlib.contextmanager
def run_server(weed: Path, directory: Path, env: dict[str, str]) -> Iterator[None]:
    """Run a server with its data in the new `directory`. Refuses to, outside a network namespace."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise BenchmarkError("the S3 server runs only in a network namespace of its own")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    directory.mkdir()
    actions = ["Admin", "Read", "Write", "List"]
    client = {"name": "client", "credentials": [{"accessKey": DUMMY_KEY, "secretKey": DUMMY_KEY}]}
    identities = [identity | {"actions": actions} for identity in (client, {"name": "anonymous"})]
    (directory / "s3.json").write_text(json.dumps({"identities": identities}))
    argv = [str(weed), "server", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    argv += ["-dir=.", "-master.volumeSizeLimitMB=1024", "-volume.max=64", "-master.raftHashicorp"]
    argv += [
        "-volume.minFreeSpace=100MiB",
        "-s3",
        f"-s3.port={SERVER_PORT}",
        "-s3.port.iceberg=0",
        "-s3.config=s3.json",
    ]
    with (directory / "log").open("w") as log:
        server = subprocess.Popen(argv, cwd=directory, env=env, stdout=log, stderr=log, process_group=0)
    try:
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while put_object("") or not put_object("ready", bytes(4096)):
            if server.poll() is not None or time.monotonic() > deadline:
                raise BenchmarkError(f"the S3 server did not start: {(directory / 'log').read_text()[-300:]}")
            time.sleep(0.2)
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


class CountingRelay(socketserver.ThreadingTCPServer):
    """Passes connections to the server. It slows a client down, so no run through it is timed."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), RelayHandler)
        self.env = build_client_env(self.server_address[1])
        self.lock = threading.Lock()
        self.request_count = self.sent_bytes = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset_counts(self) -> None:
        self.request_count = self.sent_bytes = 0


class RelayHandler(socketserver.BaseRequestHandler):
    server: CountingRelay

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", SERVER_PORT)) as upstream, contextlib.suppress(OSError):
            threading.Thread(target=self.relay_responses, args=(upstream,), daemon=True).start()
            while block := self.request.recv(1 << 20):
                with self.server.lock:
                    self.server.sent_bytes += len(block)
                    # A client waits for a response before its next request, which so starts a block.
                    self.server.request_count += bool(REQUEST_LINE.match(block))
                upstream.sendall(block)
            upstream.shutdown(socket.SHUT_RDWR)

    def relay_responses(self, upstream: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while block := upstream.recv(1 << 20):
                self.request.sendall(block)
            self.request.shutdown(socket.SHUT_WR)
