"""Turns a recorded flight into a mission: photos, videos with subtitles or a log, and bags."""
