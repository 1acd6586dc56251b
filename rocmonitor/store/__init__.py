"""The only code that holds our SQL. Each function takes a connection, so that callers draw the transactions."""
