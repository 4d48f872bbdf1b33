"""This package turns results into sentences, tables and figures, for pages and for the terminal alike."""
