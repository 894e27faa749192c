"""`python -m closefit` is the command."""

from closefit.cli import main

if __name__ == "__main__":
    main()
