"""The `fabcheck` command of the Python package."""

import signal
import sys

from . import _native


def main() -> int:
    if sys.argv[1:2] == ["fabtests"]:
        from . import _fabtests

        return _fabtests.main(sys.argv[2:])
    # Python's handler only sets a flag, which nothing would look at until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(["fabcheck", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
