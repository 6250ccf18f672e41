"""`python -m backtilt`."""

from backtilt.cli import main

if __name__ == "__main__":
    main()
