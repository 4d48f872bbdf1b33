"""Measuring a gradient: its moments, its bias and its time."""
