"""Bringing batches to the devices, ahead of their use and unharmed."""
