"""An engine's own server, in processes that end with the test."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.request import ProxyHandler, build_opener


@contextmanager
def server(arguments, log, **environment):
    """Runs Python with these arguments on a free port of loopback, and gives its URL."""
    with socket.create_server(("127.0.0.1", 0)) as finder:
        port = finder.getsockname()[1]
    url, command = (
        f"http://127.0.0.1:{port}",
        [sys.executable, *arguments, "--host=127.0.0.1", f"--port={port}"],
    )
    with log.open("w") as file:
        process = subprocess.Popen(
            command, stdout=file, stderr=file, env=os.environ | environment, process_group=0
        )
    try:
        deadline = time.monotonic() + 600
        while not _is_up(url):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(1)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_up(url):
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"{url}/health", timeout=60):
        return True
