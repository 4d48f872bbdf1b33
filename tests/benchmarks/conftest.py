import pytest
from asv_files import CELLS

from gradnoise.reports.measurement.tasks import execute


@pytest.fixture(scope="module")
def measured():
    return {cell.key: execute(cell) for cell in CELLS}
