"""The `anear` command."""

import signal
import sys

from anear._native import run_command


def main() -> int:
    # The command runs in Rust, where Python's own handler would never be heard.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return run_command(sys.argv)


if __name__ == "__main__":
    sys.exit(main())
