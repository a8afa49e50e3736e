"""`python -m graphpad`."""

from ._cli.command import main

if __name__ == "__main__":
    raise SystemExit(main())
