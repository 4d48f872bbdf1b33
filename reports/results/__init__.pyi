from .table import to_rows as to_rows
