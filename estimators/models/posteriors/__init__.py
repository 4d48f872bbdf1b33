"""The built-in posteriors, which have what a plain regression lacks: hierarchies, funnels and bad scaling."""
