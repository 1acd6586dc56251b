"""A daily AUC from a CSV, as the Mann–Whitney statistic over mid-ranks."""

import sys

import duckdb

QUERY = """
WITH ranked AS (
    SELECT day, label,
           rank() OVER (PARTITION BY day ORDER BY score) + (count(*) OVER (PARTITION BY day, score) - 1) / 2 AS place
    FROM (SELECT time::DATE AS day, score, label FROM read_csv(?))
)
SELECT day, (sum(place * label) - sum(label) * (sum(label) + 1) / 2) / (sum(label) * sum(1 - label))
FROM ranked GROUP BY day ORDER BY day
"""
print(duckdb.execute(QUERY, [sys.argv[1]]).fetchall())
