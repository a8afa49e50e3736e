"""Budgets, the conditions for fitting one, and the padded layout."""
