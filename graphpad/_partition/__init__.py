"""Cutting one graph into parts, for several devices."""
