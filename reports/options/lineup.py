"""A lineup stands for DATA where the rivals in a contest are different models, and not only backends."""

from dataclasses import dataclass
from typing import Any

from .config import Config


@dataclass(frozen=True)
class Lineup:
    """A configuration's `backend` names one of the `entries`, which has the options that are its own."""

    name: str
    entries: dict[str, dict[str, Any]]


def own_config(config: Config) -> Config:
    """Return what this configuration's entrant runs."""
    if not isinstance(config.data, Lineup):
        return config
    shared = {"draws": config.draws, "seed": config.seed, "threads": config.threads}
    return Config.of(**shared | config.data.entries[config.backend])
