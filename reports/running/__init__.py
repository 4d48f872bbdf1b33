"""Running studies: in a process that can be replaced, or on a Dask cluster, resumably."""

TIME_LIMIT = 1800.0  # seconds for one cell, unless the caller says otherwise
