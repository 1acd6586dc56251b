"""Reading an input and storing it in one transaction, so that every row counts once."""
