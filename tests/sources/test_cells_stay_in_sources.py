"""What is wrong with a source is stored and sent, so it quotes none of its cells."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from support.sources import Warehouse, write

from rocmonitor import Monitor

CARD = "4111111111111111"
FILES = {
    "no header": f"id {CARD},0.5,1\n7,0.4,0\n",
    "a first row that is like a name": f"p {CARD},1\n0.4,0\n",
    "score": f"score\nx{CARD}\n",
    "label": f"score,label\n0.5,{CARD}\n",
    "time": f"score,time\n0.5,x{CARD}\n",
    "id": f"score,id\n0.5,{CARD}111.0\n",
    "segment": f"score,city\n0.5,{CARD * 10}\n",
    "keys": json.dumps({CARD: 0.5}),
    "keys of a record": json.dumps({"score": {CARD: 0.5}}),
    "repeats": "id,time,score,label\n" + "".join(f"1,2026-01-01,411111,{label}\n" for label in (0, 1)),
}


def everything_said(monitor, hook, caplog):
    caplog.set_level("INFO", "rocmonitor")
    (error,) = monitor.evaluate().source_errors
    assert "source_error" in str(hook.bodies)
    return " ".join([error, *monitor.alerts()["message"], monitor.status().reason, str(hook.bodies), caplog.text])


@pytest.mark.parametrize("fault", FILES)
def test_no_cell_of_a_file_is_passed_on(tmp_path, hook, caplog, fault):
    write(tmp_path / "a.txt", FILES[fault])
    keys = {"source": {"files": tmp_path / "*.txt"}, "segments": ["city"] if fault == "segment" else []}
    monitor = Monitor("m", database=f"sqlite:///{tmp_path}/m.db", notify=[hook.url], **keys)
    assert CARD[:6] not in everything_said(monitor, hook, caplog)
    assert CARD[:6].encode() not in b"".join(file.read_bytes() for file in tmp_path.glob("m.db*"))
    with pytest.raises(ValueError, match=CARD[:6]):  # its owner is still told
        monitor.ingest(tmp_path / "a.txt")


@pytest.mark.parametrize(
    ("kind", "score"),
    [("postgresql", "card::float"), ("postgresql", "card"), ("sqlite", "CAST(CAST(card AS BLOB) || x'ff' AS TEXT)")],
)
def test_no_cell_of_a_table_is_passed_on(sqlite, new_database, hook, caplog, kind, score):
    warehouse = Warehouse(new_database(kind))
    warehouse.put(pd.DataFrame({"time": ["2026-01-01"], "card": [f"x{CARD}"]}), "t")
    source = {"url": warehouse.url, "query": f"SELECT time, {score} AS score FROM t"}
    assert CARD[:6] not in everything_said(
        Monitor("m", database=sqlite, notify=[hook.url], source=source), hook, caplog
    )


def test_the_upgrade_takes_cells_out_of_stored_incidents(tmp_path):
    errors = [
        f'a.csv: there is no column "score". Did you mean "p {CARD}"? The columns found: "p {CARD}", "{CARD}".',
        f'b.csv, row 2: label "{CARD[:9]}" is neither positive nor negative. Set ignore = [{CARD[:9]}].',
        f"Could not read the source query: Incorrect value: '{CARD}' for a column.",
    ]
    with closing(sqlite3.connect(tmp_path / "m.db")) as old, old:
        old.executescript((Path(__file__).parents[1] / "store" / "0002.sql").read_text(encoding="utf-8"))
        old.execute("UPDATE rocmonitor_incidents SET message = ?", [f"A source cannot be read. {' '.join(errors)}"])
    message = Monitor("fraud", database=f"sqlite:///{tmp_path}/m.db").alerts()["message"].iloc[0]
    assert CARD[:6] not in message
    assert "b.csv, row 2: label … is neither positive nor negative" in message
