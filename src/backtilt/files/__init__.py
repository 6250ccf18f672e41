"""Problem files and tables become problems."""
