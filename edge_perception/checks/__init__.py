"""What `doctor` checks: this machine, and a running drone."""
