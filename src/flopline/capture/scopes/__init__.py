"""Tells which regions and PyTorch modules each count and sample belongs to.

The target gives each nesting of them a number, its label, and writes that to a journal
(`in_target.py`). The engine and the sampler (`watch.py`) put the label on their stacks as a frame.
Afterwards, `settling.py` turns those frames into the records' scopes.
"""
