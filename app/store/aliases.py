"""The tables of aliases."""
