"""The exact engine's Python side: starts it, and gives meaning to what it records."""

from collections.abc import Callable
from tempfile import TemporaryDirectory

# Takes charge of the folder of a session's records, which is otherwise deleted as that ends.
Keeper = Callable[[TemporaryDirectory[str]], None]
