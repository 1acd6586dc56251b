"""Adding rows over HTTP, beside the library on the same bytes. The client's CPU time counts too."""

import io
import os
import tempfile
from pathlib import Path

import httpx
import pyarrow.csv
from data import rows
from measure import cost_of, print_header, print_row

from rocmonitor import Monitor
from rocmonitor.config import Config
from rocmonitor.deployment import Deployment
from rocmonitor.web.server import serving

TRIES = 3


def csv_bytes(count, seed):
    pyarrow.csv.write_csv(rows(count, seed=seed), file := io.BytesIO())
    return file.getvalue()


def compare(client, monitor, count, loops):
    bodies = [csv_bytes(count, seed) for seed in range(TRIES * loops)]
    to_post, to_ingest = iter(bodies), iter(bodies)
    posted = cost_of(
        lambda: client.post("/api/monitors/m/scores", content=next(to_post)).raise_for_status(), TRIES, loops
    )
    direct = cost_of(lambda: monitor.ingest(io.BytesIO(next(to_ingest))), TRIES, loops)
    print_row(f"POST {count:,} rows of CSV", posted, "`Monitor.ingest`", direct)


def main():
    os.environ["ROCMONITOR_TOKEN"] = token = os.urandom(16).hex()
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(Config(), Path(folder))
        with (
            serving(lambda: deployment, "127.0.0.1", 0) as url,
            httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as client,
        ):
            client.get("/static/vega.js")  # it is put together in the background at the start
            for count, loops in ((100, 50), (1_000_000, 1)):
                compare(client, Monitor.open("direct", deployment), count, loops)


if __name__ == "__main__":
    print_header()
    main()
