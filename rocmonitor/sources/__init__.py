"""The folders and SQL tables that a pass pulls scores and labels from."""
