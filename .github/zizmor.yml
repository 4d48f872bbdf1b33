rules:
  unpinned-uses:
    config:
      policies:
        # Tags keep the examples readable. A project with a stricter rule should pin each to a commit.
        "*": ref-pin
