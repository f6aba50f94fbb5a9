"""The demo: a small swarm of real nodes on one machine, over simulated or recorded pictures."""
