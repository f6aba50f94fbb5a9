"""Simulated searches: the real detector, map and planner, over real ground with rendered people."""
