"""Exact values and bounds, each with its assumptions. docs/theory.md has the statements and proofs."""
