"""The asv suite: one class for each sweep and task of the default study."""
