"""The real NumPyro, Pyro and BlackJAX, and plain JAX and PyTorch, timed beside gradnoise."""
