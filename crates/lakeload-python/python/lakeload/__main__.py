"""The `lakeload` command, and `python -m lakeload`."""

import signal
import sys

from . import _native


def main() -> None:
    # The command handles Ctrl-C itself. Python's handler would only run once it had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["lakeload", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
