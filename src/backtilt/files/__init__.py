"""TOML files and tables become problems and models."""
