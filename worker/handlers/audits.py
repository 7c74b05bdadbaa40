"""The work of audits."""
