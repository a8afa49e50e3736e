"""Budgets, and the operations that give graphs a fixed shape or respect one."""
