"""From checked rows to counters. No SQL here, so `check` and Spark executors run the same code as the store."""
