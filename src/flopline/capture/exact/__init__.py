"""The exact engine's Python side: starts it, and gives meaning to what it records."""
