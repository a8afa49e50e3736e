"""Files of atoms: xyz, and ASE's databases and trajectories."""
