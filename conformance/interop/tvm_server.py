"""Runs Apache TVM's server on loopback until standard input closes. The first line is its URI."""

import secrets
import signal
import sys

from tvm import rpc

# The end of input is what stops it, so that nothing interrupts the stopping of TVM's server.
signal.signal(signal.SIGTERM, lambda *_: None)
key = secrets.token_hex(8)
server = rpc.Server(host="127.0.0.1", port=19200, port_end=19900, key=key, silent=True)
try:
    print(f"tcp://127.0.0.1:{server.port}?key={key}", flush=True)
    sys.stdin.read()
finally:
    server.terminate()
