"""The methods of training. Each has its own loop and settings, and none imports another."""
