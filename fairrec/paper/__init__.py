"""The evaluation of "Fair Recommendations with Limited Sensitive Attributes", run again."""
