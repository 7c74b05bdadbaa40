"""What an alias really served, and the checks of it."""
