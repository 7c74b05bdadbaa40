"""The default model for lists: least squares, item neighbours, trends, repeats and content."""
