"""Training an alias's model again, on request or on a schedule."""
