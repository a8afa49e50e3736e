"""The Atomic Simulation Environment."""
