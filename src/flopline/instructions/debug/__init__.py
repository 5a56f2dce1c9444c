"""Reads what compilers leave for debuggers: source lines, inlined calls, and how to unwind.

A general DWARF library copies whole sections and builds an object for each entry, which takes
seconds for one C++ file. These modules read the mapped file in place, and only the unit asked for.
"""
