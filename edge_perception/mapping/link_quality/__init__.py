"""Where the stations can be heard, and how quickly they answer there."""
