"""The Lattice ECP5 family."""
