"""Reducing rows into groups, and copying from groups to rows."""
