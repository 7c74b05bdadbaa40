"""Recommenders that are fair between user groups when few users disclosed theirs."""
