"""Charts, pages and formatting: what people see of a query's result."""
