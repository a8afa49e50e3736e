"""Edges from positions: neighbour searches, edge vectors, triplets and Verlet lists."""
