"""Figures, drawn from the tidy table alone."""
