"""The search area, and how drones share it out without a leader."""
