"""The `graphpad` command."""
