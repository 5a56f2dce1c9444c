"""How flopline gets into a Python target. This folder is on PYTHONPATH until Python has started."""
