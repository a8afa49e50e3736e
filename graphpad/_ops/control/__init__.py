"""Control flow whose branches return graphs."""
