"""The start of `tilewire` and of `python -m tilewire`."""

import signal


def main() -> None:
    """Load the command line and run it. A Ctrl-C while it loads ends the process quietly."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from tilewire.cli.main import main as run_command_line

    run_command_line()


if __name__ == "__main__":
    main()
