"""One module for each suite of run.py."""
