"""Which of a node's edges are eligible, and which of those it draws."""
