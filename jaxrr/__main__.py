"""The shell commands, as `python -m jaxrr`."""

from jaxrr.cli import main

main()
