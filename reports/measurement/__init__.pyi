from .measuring import Measurement as Measurement
from .measuring import measure_config as measure_config
