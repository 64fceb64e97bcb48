"""A real llama.cpp server with a real small model. `make test` puts both beside the tools."""

import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

from helpers import needs_from_conda

PROGRAM, WEIGHTS = Path(sys.prefix) / "llama-server", Path(sys.prefix) / "smollm2.gguf"
SAME_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME, KEY, SLOTS, TOKENS_A_SLOT = "smollm2", "key-of-the-tests", 3, 512


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(log):
    needs_from_conda(PROGRAM)
    port = free_port()
    flags = f"--host 127.0.0.1 --port {port} --alias {NAME} --api-key {KEY} --parallel {SLOTS}"
    flags += " --threads 1"  # More would spin, waiting for a core that another test has.
    with log.open("w") as stream:
        server = subprocess.Popen(
            [PROGRAM, "-m", WEIGHTS, "--ctx-size", str(SLOTS * TOKENS_A_SLOT), *flags.split()],
            stdout=stream,
            stderr=stream,
        )
    try:
        while not _is_ready(port):
            assert server.poll() is None, log.read_text()
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.kill()
        server.wait()


def _is_ready(port):
    with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
        return True
    return False
