"""Reads an autopilot's reports into a Vehicle, and catches those that can't be right."""
