"""The only way out. A query reads in one transaction, takes no lease and writes nothing."""
