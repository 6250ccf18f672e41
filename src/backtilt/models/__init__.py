"""What is random: diffusions, distributions and samples."""
