"""Checks of what a model really served, as opposed to what it would serve in a test."""
