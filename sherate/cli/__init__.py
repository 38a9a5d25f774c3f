"""Argument parsing and printing."""

# Each is a module here with a function `command`.
COMMANDS = ("verify", "rate", "normalizer", "simulate", "reproduce", "estimate", "compare", "run")
