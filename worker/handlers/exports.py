"""The work of exports."""
