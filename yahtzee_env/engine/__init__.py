"""Tables compiled from the rules, and the batched kernels that play on them."""
