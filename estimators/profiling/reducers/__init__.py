"""The ways to reduce a block of gradients to its sums."""
