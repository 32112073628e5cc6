"""The `tfinv` command. Each subcommand parses, calls one library function and prints."""

from tfinv.cli.app import app, main

__all__ = ["app", "main"]
