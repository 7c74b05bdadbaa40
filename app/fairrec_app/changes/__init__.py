"""Events, items and answers that are posted to a dataset: reading, storing and pruning them."""
