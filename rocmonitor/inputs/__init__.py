"""Files and frames in, checked rows out. `reader` is where to start."""
