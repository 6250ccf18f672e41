"""Problem files, distribution files and tables become problems and models."""
