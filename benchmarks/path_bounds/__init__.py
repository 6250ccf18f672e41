"""Do the model-risk bounds of diffusions hold their truths? Run `python -m benchmarks.path_bounds`."""
