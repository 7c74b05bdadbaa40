"""The work of erasures."""
