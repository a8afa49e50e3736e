"""Sampling by time: what the times are, what each seed may see, and how old that is."""
