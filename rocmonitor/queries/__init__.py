"""The only way out. A query is a function of a `Snapshot`: it reads in one transaction and writes nothing.

To add a query, add a module with a function that takes the snapshot and returns plain values.
"""
