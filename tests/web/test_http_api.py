import gzip
import json
from urllib.parse import quote

import pytest
import sqlalchemy as sa
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score
from support.versions import versioned_rows

from rocmonitor import Monitor
from rocmonitor.config import Config
from rocmonitor.deployment import Deployment
from rocmonitor.web import bodies

TOKEN = "a-token-for-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
JSON = {"Content-Type": "application/json"}
SCORES = "/api/monitors/m/scores"
CSV = b"score,label\n0.9,1\n0.1,0\n"


@pytest.fixture
def deployment(tmp_path):
    return Deployment(Config(), tmp_path)


@pytest.fixture
def writer(client_for, deployment):
    client = client_for(deployment, token=TOKEN)
    client.headers.update(BEARER)
    return client


@pytest.mark.parametrize(
    ("route", "query"),
    [
        ("history", {}),
        ("history", {"window": 7, "segment": "channel=中国", "since": "2020-01-01"}),
        ("roc", {"segment": "channel=web"}),
        ("alerts", {}),
        ("batches", {}),
    ],
)
def test_the_json_is_that_of_the_cli(reader, cli, route, query):
    printed = cli(route, "fraud", "--format", "json", *(f"--{key}={value}" for key, value in query.items()))
    assert reader.get(f"/api/monitors/fraud/{route}", params=query).json() == json.loads(printed.stdout) != []


def test_status_is_that_of_the_cli(reader, cli):
    printed = cli("status", "fraud", "--format", "json", status=3)
    assert [reader.get("/api/monitors/fraud/status").json()] == json.loads(printed.stdout)


def test_monitors_are_listed_worst_first_and_any_name_has_its_routes(reader, odd_name):
    assert [row["monitor"] for row in reader.get("/api/monitors").json()] == ["fraud", "empty", odd_name]
    assert reader.get(f"/api/monitors/{quote(odd_name, safe='')}/history").json()[0]["monitor"] == odd_name


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/api/monitors/frod/history", 404, 'Did you mean "fraud"'),
        ("/api/monitors/fraud/history?window=3", 400, "only 1, 7"),
        ("/api/monitors/fraud/history?window=x", 400, "window"),
        ("/api/monitors/fraud/roc?since=soon", 400, "not a time"),
        ("/monitors/fraud?segment=%00", 400, "no segment"),
        ("/static/pages.py", 404, "Not Found"),
        ("/docs", 404, "Not Found"),
    ],
)
def test_a_bad_request_is_told_why(reader, path, status, words):
    response = reader.get(path)
    assert response.status_code == status
    assert words in response.json()["error"]
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_versions_come_in_and_a_curve_says_which_it_is_of(client_for, tmp_path):
    deployment = Deployment(Config(monitors={"m": {"version": "model"}}), tmp_path)
    client, rows = client_for(deployment, token=TOKEN), versioned_rows(1, lambda day: {1: 0.7, 2: 0.3})
    client.headers.update(BEARER)
    assert client.post(SCORES, content=rows.to_csv(index=False)).is_success
    Monitor.open("m", deployment).evaluate()
    assert [row["version"] for row in client.get("/api/monitors/m/versions").json()] == ["v1", "v2"]
    for query, version in (("", "v1"), ("?version=v2", "v2")):
        points = client.get(f"/api/monitors/m/roc{query}").json()
        assert (points[-1]["version"], points[-1]["tp"] + points[-1]["fp"]) == (version, sum(rows["model"] == version))


def test_a_browser_gets_the_error_as_a_page_of_text(reader):
    page = reader.get("/monitors/<img>", headers={"Accept": "text/html"}).text
    assert "&lt;img&gt;" in page
    assert "<img>" not in page


def test_reading_writes_nothing_even_when_rows_wait(database, client_for, tmp_path, rows):
    deployment = Deployment(Config(database=database, monitors={"m": {"segments": "channel", "windows": 1}}), tmp_path)
    monitor = Monitor.open("m", deployment)
    monitor.ingest(rows[-1800:-600])
    monitor.evaluate()
    monitor.ingest(rows[-600:])
    client, verbs = client_for(deployment), set()

    def note(connection, cursor, statement, *_):
        verbs.add(statement.split()[0])

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        routes = [f"/api/monitors/m/{route}" for route in ("history", "roc", "alerts", "batches", "status")]
        for path in ["/", "/metrics", "/healthz", *routes]:
            assert client.get(path).status_code == 200
        page = client.get("/monitors/m").text
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert verbs - {"BEGIN", "SET"} == {"SELECT"}
    assert "waits for <code>rocmonitor evaluate" in page
    assert "Segments, the lowest AUC first" in page


@pytest.mark.parametrize(
    ("encode", "headers"),
    [
        (lambda frame: frame.to_csv(index=False), {}),
        (lambda frame: gzip.compress(frame.to_csv(index=False).encode()), {"Content-Encoding": "gzip"}),
        (lambda frame: frame.to_json(orient="records", lines=True), {"Content-Type": "application/x-ndjson"}),
        (lambda frame: frame.to_parquet(), {}),
        (lambda frame: frame.to_json(orient="records", indent=2), JSON),
        (lambda frame: json.dumps(frame.to_dict("list")), {"Content-Type": "Application/JSON; charset=utf-8"}),
    ],
)
def test_each_kind_of_body_counts_once(writer, deployment, rows, encode, headers):
    frame = rows[:300]
    receipts = [writer.post(f"{SCORES}?batch=b", content=encode(frame), headers=headers).json() for _ in range(2)]
    assert [receipt["outcome"] for receipt in receipts] == ["added", "unchanged"]
    roc = Monitor.open("m", deployment).roc()
    assert roc.positives + roc.negatives == 300
    assert roc.auc == pytest.approx(roc_auc_score(frame["label"], frame["score"]))


def test_labels_join_posted_scores_and_a_batch_can_be_replaced(writer, deployment):
    writer.post(f"{SCORES}?batch=b&at=2026-01-01", json={"id": [1, 2], "score": [0.2, 0.9]})
    corrected = {"id": [1, 2], "score": [0.9, 0.2]}
    assert writer.post(f"{SCORES}?batch=b&at=2026-01-01", json=corrected).status_code == 400
    assert writer.post(f"{SCORES}?batch=b&at=2026-01-01&replace=true", json=corrected).json()["outcome"] == "replaced"
    writer.post("/api/monitors/m/labels", json=[{"id": 1, "label": True}, {"id": 2, "label": False}])
    assert Monitor.open("m", deployment).roc().auc == 1


def test_a_bad_row_or_option_is_named_and_nothing_is_stored(writer):
    response = writer.post(SCORES, content=CSV + b"high,1\n")
    assert response.status_code == 400
    assert response.json()["error"].startswith('the body, row 4: score "high"')
    assert 'Did you mean "reference"' in writer.post(f"{SCORES}?referance=1", content=CSV).json()["error"]
    assert writer.get("/api/monitors").json() == []


@pytest.mark.parametrize(("limit", "headers"), [("MOST_BYTES", {}), ("MOST_JSON_BYTES", JSON)])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_body_past_the_limit_is_refused(writer, monkeypatch, limit, headers, is_chunked):
    body = b'{"score": [0.5, 0.6]}' if headers else CSV
    for size, status in ((len(body) - 1, 413), (len(body), 200)):
        monkeypatch.setattr(bodies, limit, size)
        response = writer.post(SCORES, content=iter([body[:9], body[9:]]) if is_chunked else body, headers=headers)
        assert ("content-length" in response.request.headers) != is_chunked
        assert response.status_code == status


CELLS = (
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=4) | st.just("\ud800")
)
KEYS = st.sampled_from(["score", "label", "time", "id", "Score", ""])
VALUES = st.recursive(CELLS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=8)
TABLES = st.lists(st.dictionaries(KEYS, VALUES), max_size=3) | st.dictionaries(
    KEYS, st.lists(CELLS, min_size=2, max_size=2)
)


def test_no_body_causes_a_fault(writer, rows):
    samples = [CSV, gzip.compress(CSV), rows[:5].to_parquet(), b'{"score":0.1,"label":1,"id":7}\n' * 2, b"[" * 5000]

    @st.composite
    def damaged(draw):
        sample = draw(st.sampled_from(samples))
        at = draw(st.integers(0, len(sample)))
        return sample[:at] + draw(st.binary(max_size=3)) + sample[at + draw(st.sampled_from([0, 1, 3, 10_000])) :]

    @settings(max_examples=300)
    @given(damaged() | (VALUES | TABLES).map(json.dumps), st.booleans(), st.sampled_from(["scores", "labels"]))
    def post(body, is_json, route):
        response = writer.post(f"/api/monitors/m/{route}", content=body, headers=JSON if is_json else {})
        assert response.status_code == 200 or "Nothing was stored" in response.json()["error"]
        assert response.status_code in (200, 400)

    post()


def test_a_database_that_is_away_is_a_503(client_for, tmp_path):
    client = client_for(Deployment(Config(database="sqlite:///no/such/folder.db"), tmp_path), token=TOKEN)
    assert client.post(SCORES, content=CSV, headers=BEARER).status_code == 503
    assert client.get("/", headers=BEARER).status_code == 503
    health = client.get("/healthz")
    assert health.status_code == 503
    assert "folder" not in health.text


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8000", 200),
        ("127.0.0.1", 200),
        ("[::1]:80", 200),
        ("other.example", 400),
        ("localhost.example", 400),
        ("", 400),
    ],
)
def test_a_local_server_checks_the_host(reader, host, status):
    assert reader.get("/metrics", headers={"Host": host}).status_code == status


def test_without_a_token_nothing_is_written(client_for, deployment):
    response = client_for(deployment).post(SCORES, content=CSV, headers={"Authorization": "Bearer "})
    assert response.status_code == 403
    assert "ROCMONITOR_TOKEN" in response.json()["error"]


@pytest.mark.parametrize("is_public", [False, True])
def test_a_write_needs_the_bearer_token(client_for, deployment, is_public):
    client = client_for(deployment, token=TOKEN, is_public=is_public)
    for wrong in (
        {},
        {"auth": ("me", TOKEN)},
        {"headers": {"Authorization": b"Bearer \xff"}},
        {"params": {"token": TOKEN}},
    ):
        assert client.post(SCORES, content=CSV, **wrong).status_code == 401
    assert client.post(SCORES, content=CSV, headers=BEARER).json()["outcome"] == "added"


@pytest.mark.parametrize(
    "path", ["/", "/metrics", "/monitors/empty", "/api/monitors/fraud/history", "/static/style.css"]
)
def test_a_public_server_shows_only_its_health_without_the_token(client_for, site, path):
    client = client_for(site, token=TOKEN, is_public=True)
    client.headers["Host"] = "monitoring.example"
    assert client.get("/healthz").status_code == 200
    assert client.get(path).headers["www-authenticate"].startswith("Basic")
    for wrong in ({}, {"auth": (TOKEN, "")}, {"headers": {"Authorization": "Basic a"}}):
        assert client.get(path, **wrong).status_code == 401
    for right in ({"auth": ("anyone", TOKEN)}, {"headers": BEARER}):
        assert client.get(path, **right).status_code == 200
