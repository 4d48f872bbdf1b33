"""Readers, each of which turns one kind of source into a RawTable.

Nothing is imported here, so that reading an array does not load the libraries that files need.
"""
