"""A server and its client, with the address options and the fixed default ports of a fabtests program."""

import getopt
import os
import socket
import sys
import time

out_of_band = [word for word in sys.argv if word.startswith("-E")]
options, peer = getopt.gnu_getopt([word for word in sys.argv[1:] if word not in out_of_band], "p:s:B:P:f:S:")
options = dict(options)
port = int(out_of_band[0][3:] or 3000 if out_of_band else options.get("-P" if peer else "-B", 9228))
side = "CLIENT" if peer else "SERVER"
print(side, "on port", port, os.environ.get("SAY", ""), "fabric", options.get("-f"), flush=True)
print("log line\n" * int(os.environ.get(f"{side}_LOGS", 0)), flush=True)
if os.environ.get("LOADS"):
    __import__("ctypes").CDLL(os.environ["LOADS"])
if late := os.environ.get(f"{side}_CRASHES_ONCE_READY"):
    with socket.create_server(("127.0.0.2", port)):
        time.sleep(float(late))
        os.abort()
if status := os.environ.get(f"{side}_EXITS"):
    sys.exit(int(status))
if sys.argv[0].endswith("sighandler_test"):
    with socket.create_server(("127.0.0.2", port)):
        sys.exit(time.sleep(0.5))
if os.environ.get("BINDS_FABRIC"):
    fabric = socket.create_server(("127.0.0.2", int(options.get("-B", 9228))))
if peer:
    with socket.create_connection((peer[0], port)) as connection:
        connection.sendall(os.environ["NAME"].encode())
else:
    time.sleep(float(os.environ.get("START_S", 0)))
    with socket.create_server((options.get("-s", "127.0.0.2"), port)) as listener:
        time.sleep(float(os.environ.get("LISTEN_S", 0)))
        sys.exit(listener.accept()[0].recv(100).decode() != os.environ["NAME"])
