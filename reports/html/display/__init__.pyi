from . import advice as advice
from . import advice_tables as advice_tables
from . import backends as backends
from . import comparison as comparison
from . import fit as fit
from . import measurement as measurement
from . import parameters as parameters
from . import svi as svi
