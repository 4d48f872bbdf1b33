from ..html.display.implements import both_variances as both_variances  # ALIAS
from ..html.display.implements import match_sentence as match_sentence  # ALIAS
