"""The names that users' pickles and exported functions hold, and what they lead to."""
