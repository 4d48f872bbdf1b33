"""The variational distribution q: its base, its family, its noise and its coordinates."""
