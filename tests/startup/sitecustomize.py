"""Run by every Python that the tests start, a quarter of whose time would go to the collector."""

import atexit
import gc

gc.set_threshold(100_000, 50, 100)
atexit.register(gc.freeze)  # or leaving walks through all that torch and numba have made
