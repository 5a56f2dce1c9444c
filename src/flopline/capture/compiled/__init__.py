"""Looks inside compiled code, once the program has ended: its lines, loops and native stacks."""
