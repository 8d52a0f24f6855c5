"""`python _delegate.py ADDRESS ... -c CODE` has a fork in _workers.py run CODE, and lives as long as that does."""

import marshal
import os
import signal
import socket
import sys

if __name__ == "__main__":
    # The fork gets Ctrl-C too, and must have time to clean up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as fork:
        fork.connect(f"\0{sys.argv[1]}")
        socket.send_fds(fork, [b"."], [0, 1, 2])
        fork.sendall(marshal.dumps((sys.argv[-1], os.getcwd(), dict(os.environ))))
        fork.recv(1)
