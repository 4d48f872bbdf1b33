"""A study names the data, the models and the axes to sweep. The built-in studies are the TOML files here."""

from pathlib import Path

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
