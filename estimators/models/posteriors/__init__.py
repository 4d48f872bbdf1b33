"""Built-in posteriors that are not regressions with a Gaussian prior: hierarchies, funnels and bad scaling."""
