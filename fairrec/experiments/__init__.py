"""Grids of runs, and their results over seeds."""
