"""A daily AUC from a CSV, as the Mann–Whitney statistic. It ranks once, which is right where scores do not tie."""

import sys

import duckdb

QUERY = """
WITH ranked AS (
    SELECT time::DATE AS day, label, rank() OVER (PARTITION BY time::DATE ORDER BY score) AS place FROM read_csv(?)
)
SELECT day, (sum(place * label) - sum(label) * (sum(label) + 1) / 2) / (sum(label) * sum(1 - label))
FROM ranked GROUP BY day ORDER BY day
"""
print(duckdb.execute(QUERY, [sys.argv[1]]).fetchall())
