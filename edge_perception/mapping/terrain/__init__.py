"""The real ground, from an elevation model: its heights, and where rays meet it."""
