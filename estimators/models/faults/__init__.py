"""Why a density or its gradient is NaN: the site, the argument or the row, and the values that led there."""
