"""Interpreting the columns of a RawTable: which to use, what each holds, and how it is coded."""
