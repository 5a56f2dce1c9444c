"""One `Adapter` for each library. `registry.py` lists them."""
