"""Which graphs go into which batch, decided from their sizes alone."""
