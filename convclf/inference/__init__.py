"""What can be said about a solved problem's sampling error."""
