"""Training a live model again on newer data, and deciding whether the result may replace it."""
