"""Do the solver's 95% intervals hold? A study on problems with known answers.

Run it as `python -m benchmarks.calibration`.
"""
