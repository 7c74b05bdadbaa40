"""Events, items and answers that arrive one batch at a time."""
