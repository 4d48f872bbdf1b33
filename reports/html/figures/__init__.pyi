from .choose import sweep_figures as sweep_figures
from .history import history_figures as history_figures
from .style import encode as encode
from .style import literal_text as literal_text
from .style import log_ticks as log_ticks
from .style import panel_figure as panel_figure
from .style import series_styles as series_styles
