"""The smallest role: each reply is its request."""
