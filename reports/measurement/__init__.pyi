from .measuring import measure_config as measure_config
