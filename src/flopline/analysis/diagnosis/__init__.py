"""Says why each hot statement takes its time.

`ledger` divides a statement's seconds among `causes`. `waits` explains the time in which its
threads did not compute, and `computing` the rest.
"""
