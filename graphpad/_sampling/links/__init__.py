"""Predicting links: holding them out, finding their mirrors, and listing their negatives."""
