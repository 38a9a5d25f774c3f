"""`python -m sherate`."""

from sherate.cli.main import main

main()
