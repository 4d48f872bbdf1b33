"""Studies: TOML files that name the data, the models and the axes to sweep. The built-in ones lie here."""

from pathlib import Path

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
