"""From a change to its cause, by every way out."""

import json
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from support import run
from support.alert_streams import day

from rocmonitor import Monitor
from rocmonitor.queries.causes import read_explanation, read_feature_stability
from rocmonitor.queries.snapshot import read_monitor
from rocmonitor.web.access import Access
from rocmonitor.web.app import create_app

FEATURES = ["amount", "distance", "companion", "ignored", "country"]
THRESHOLD = 0.54
FAULTS = {
    "null": (lambda values, rng: np.nan, "100% of values are missing, against 0%"),
    "units": (lambda values, rng: values * 1000, "of values are above any in the reference; its middle half"),
    "stuck": (lambda values, rng: 12.5, "100% of values are 12.5"),
    "spike": (lambda values, rng: values.mask(rng.random(len(values)) < 0.01, 1e6), "are above any in the reference."),
}


def payments(rng, days, fault=None, drift=0.0, per_day=4000):
    """Rows without labels, of which 0.4% pass the threshold. The model reads the amount and the distance."""
    count = len(days) * per_day
    amount, distance, noise, ignored = rng.normal(size=(4, count))
    rows = pd.DataFrame({"time": np.repeat([day(number) for number in days], per_day), "amount": amount})
    rows["distance"], rows["ignored"] = 20 * np.exp(distance), ignored + 3 * drift
    rows["companion"], rows["country"] = 0.8 * distance + 0.6 * noise + drift, rng.choice(["de", "fr"], count)
    if fault in FAULTS:
        rows["distance"] = FAULTS[fault][0](rows["distance"], rng)
    scores = expit(amount + 1.2 * np.log(rows["distance"].fillna(20) / 20) - 4)
    return rows.assign(score=np.minimum(scores, 0.5) if fault == "cap" else scores)


def watching(rng, **keys):
    monitor = Monitor("fraud", **{"database": "sqlite://", "features": FEATURES, "threshold": THRESHOLD} | keys)
    monitor.ingest(payments(rng, range(30)))
    return monitor


def labelled(rng, days, separations, shares=(0.3, 0.3, 0.4), column="trade", values=("gaming", "food", "travel")):
    """Rows whose positives lie so far over the negatives in each segment."""
    count = len(days) * 3000
    segment, label = rng.choice(len(values), count, p=shares), (rng.random(count) < 0.05).astype(int)
    return pd.DataFrame(
        {
            "time": np.repeat([day(number) for number in days], 3000),
            "score": rng.normal(size=count) + label * np.take(separations, segment),
            "label": label,
            column: np.take(values, segment),
            "channel": rng.choice(["app", "web"], count),
        }
    )


def explained(before, after, **keys):
    monitor = Monitor("fraud", database="sqlite://", **{"segments": ["trade", "channel"]} | keys)
    monitor.ingest(pd.concat([before, after]))
    monitor.evaluate(day(40))
    return monitor.explain(since=day(30))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("fault", [*FAULTS, "cap"])
def test_a_broken_input_is_one_message_with_its_cause_within_three_days(rng, hook, fault):
    monitor = watching(rng, segments=["country"], notify=hook.url)
    for number in range(30, 36):
        monitor.ingest(payments(rng, [number], fault, drift=0.5))
        monitor.evaluate(day(number + 1))
        assert hook.bodies or number < 32
    ((line,),) = (body["text"].splitlines() for body in hook.bodies)
    assert "of rows scored 0.54 or more" in line
    causes = monitor.explain()
    if fault == "cap":
        assert "Likely cause: the scores are capped. None is above 0.5," in line
        assert not causes["is_likely"].any()
        return
    assert "Likely cause: distance, where" in line
    assert FAULTS[fault][1] in line
    assert causes["name"].tolist()[0] == "distance"
    assert causes.set_index("name").loc["ignored", "text"].endswith("It hardly bears on the score.")
    assert (
        "Likely cause: distance" in monitor.alerts().query("rule == 'flag_rate' and segment == 'all'")["message"].item()
    )


def test_a_feature_that_breaks_in_one_small_segment_is_named_in_its_message(rng):
    def with_shops(rows):
        return rows.assign(shop=np.where(rows.index % 20, "large", "small"))

    monitor = Monitor("fraud", database="sqlite://", features=FEATURES, segments=["shop"], threshold=0.05)
    sound, broken = with_shops(payments(rng, range(31))), with_shops(payments(rng, range(31), "units"))
    monitor.ingest(sound.mask((sound["shop"] == "small") & (sound["time"] == day(30)), broken))
    first = monitor.evaluate(day(31)).events[0]
    assert first.segment == "shop=small"
    assert "Likely cause: distance" in first.text


def test_where_nothing_stands_out_it_says_so(rng):
    monitor = watching(rng)
    monitor.ingest(payments(rng, range(30, 37)))
    causes = monitor.explain()  # even before any evaluation
    assert (len(causes), causes.attrs["verdict"]) == (0, "No feature or segment stands out.")
    assert list(causes.columns) == ["kind", "name", "text", "figures", "is_likely"]
    assert "no rows" in monitor.explain(since="2030").attrs["verdict"]
    assert "no rows" in monitor.explain(until=day(3)).attrs["verdict"]


def test_a_weekend_is_no_cause(rng):
    def rows(days):
        found = payments(rng, days, per_day=1000)
        is_weekend = found["time"].dt.day_of_week >= 5
        return found.assign(country=np.where(is_weekend, "away", "home"), score=found["score"] ** (1 - is_weekend / 4))

    monitor = Monitor("fraud", database="sqlite://", features=FEATURES)
    monitor.ingest(rows(range(34)))
    assert not monitor.explain(since=day(33))["is_likely"].any()


def test_the_figures_of_a_feature_are_those_of_the_rows(rng):
    before, after = payments(rng, range(5)), payments(rng, [30], drift=0.5)
    after.loc[:399, "amount"], after.loc[:99, "country"] = np.nan, "br"
    monitor = Monitor("fraud", database="sqlite://", features=FEATURES)
    monitor.ingest(before, reference=True)
    monitor.ingest(after)
    monitor.evaluate(day(31))
    with read_monitor(monitor.deployment, "fraud") as snapshot:
        found = {row["name"]: row for row in read_feature_stability(snapshot, None, None)}
    assert (found["amount"]["missing_share"], found["amount"]["reference_missing_share"]) == (0.1, 0)
    assert (found["country"]["new_values"], found["country"]["new_share"]) == (["br"], 0.025)
    edges = [-np.inf, *before["companion"].quantile(np.arange(1, 10) / 10), np.inf]
    expected, actual = (np.histogram(rows["companion"], edges)[0] / len(rows) for rows in (before, after))
    assert found["companion"]["psi"] == pytest.approx(((actual - expected) * np.log(actual / expected)).sum(), rel=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_fall_within_one_segment_is_laid_to_it(rng, sign):
    before, after = labelled(rng, range(30), [2, 2, 2]), labelled(rng, range(30, 37), [0.8, 2, 2])
    signed = (rows.assign(score=sign * rows["score"]) for rows in (before, after))
    (cause,) = explained(*signed, higher_is="positive" if sign > 0 else "negative").itertuples()
    assert (cause.kind, cause.name) == ("segment", "trade=gaming")
    assert "all of the fall in AUC: its AUC is 0.7" in cause.text
    aucs = [roc_auc_score(rows["label"], rows["score"]) for rows in (before, after, after.query("trade == 'gaming'"))]
    assert cause.figures["auc_change"] == pytest.approx(aucs[1] - aucs[0], abs=5e-4)
    assert cause.figures["auc"] == pytest.approx(aucs[2], abs=1e-3)


def test_an_even_fall_is_laid_to_no_segment(rng):
    assert explained(labelled(rng, range(30), [2, 2, 2]), labelled(rng, range(30, 37), [1, 1, 1])).empty


def test_a_change_of_mix_is_told_as_one(rng):
    after = labelled(rng, range(30, 37), [0.5, 2, 2], shares=(0.7, 0.15, 0.15))
    cause = explained(labelled(rng, range(30), [0.5, 2, 2]), after).iloc[0]
    assert cause["name"] == "trade=gaming"
    assert "by a change of mix" in cause["text"]


@pytest.mark.parametrize("share", [0.3, 1.0])
def test_a_new_version_is_named(rng, share):
    versions = {"column": "version", "values": ("v1", "v2")}
    before = labelled(rng, range(30), [2, 1], shares=(1, 0), **versions)
    after = labelled(rng, range(30, 37), [2, 1], shares=(1 - share, share), **versions)
    (cause,) = explained(before, after, segments=["version", "channel"]).itertuples()
    assert cause.text.startswith(f"version=v2, which is new ({share:.0%} of rows) and holds")


def test_a_segment_whose_scores_jump_holds_the_change_in_flags(rng):
    before, after = labelled(rng, range(30), [2, 2, 2]), labelled(rng, range(30, 33), [2, 2, 2]).assign(label=None)
    after.loc[after["trade"] == "food", "score"] += 1
    (cause,) = explained(before.assign(label=None), after, threshold=2.5).itertuples()
    assert cause.text.startswith("trade=food, which holds") and "of the change in flags" in cause.text
    assert cause.figures["flag_rate"] == pytest.approx((after.query("trade == 'food'")["score"] >= 2.5).mean())


@pytest.mark.parametrize("known_at", ["known", None])
def test_young_labels_are_held_against_the_reference_at_the_same_age_or_not_at_all(rng, known_at):
    """In food the labels of low scores come first, so its young AUC is poor though nothing has changed."""
    rows = labelled(rng, range(37), [2, 2, 2])
    is_prompt = (rows["trade"] != "food") | (rows["score"] < 1.5)
    rows["known"] = rows["time"] + np.where(is_prompt, timedelta(0), timedelta(days=8, hours=1))
    rows["label"] = rows["label"].where((rows["label"] == 1) & (rows["known"] < day(37)))
    monitor = Monitor(
        "m", database="sqlite://", segments=["trade"], labels={"known_at": known_at, "missing": "negative"}
    )
    monitor.ingest(rows.assign(known=rows["known"].where(rows["label"] == 1)))
    monitor.evaluate(day(37))
    with read_monitor(monitor.deployment, "m", day(37)) as snapshot:
        assert not read_explanation(snapshot, day(30)).causes


def test_the_command_http_and_the_pages_agree_and_keep_text_as_text(rng, tmp_path):
    config = tmp_path / "rocmonitor.toml"
    config.write_text(f"[monitors.fraud]\nfeatures = {json.dumps(FEATURES)}\nthreshold = {THRESHOLD}\n")
    monitor = Monitor.open("fraud", config)
    monitor.ingest(payments(rng, range(30), per_day=1000))
    client = TestClient(create_app(lambda: monitor.deployment, Access("a-token-for-tests")))
    client.headers["Authorization"] = "Bearer a-token-for-tests"
    broken = payments(rng, [30], "null").assign(country="<b>x</b>")
    assert client.post("/api/monitors/fraud/scores", content=broken.to_csv(index=False)).status_code == 200
    monitor.evaluate(day(31))
    rows = monitor.explain().to_dict("records")
    assert [row["name"] for row in rows] == ["distance", "country"]
    assert client.get("/api/monitors/fraud/explain").json() == rows
    assert json.loads(run("explain", "fraud", "--format", "json", cwd=tmp_path).stdout) == rows
    assert f"1.  {rows[0]['text']}" in run("explain", "fraud", cwd=tmp_path).stdout
    monitor.report(tmp_path / "report.html")
    for page in (client.get("/monitors/fraud").text, (tmp_path / "report.html").read_text()):
        assert rows[0]["text"] in page.partition('id="cause-1"')[2]
        assert "&lt;b&gt;x&lt;/b&gt;" in page
        assert "<b>x" not in page


def test_the_winter_of_the_hotels_is_told_as_its_rows_have_it(shared_data):
    summer, later = (pd.read_parquet(shared_data / f"hotel_{part}.parquet") for part in ("reference", "monitored"))
    winter = later[later["timestamp"].between("2016-12", "2017-02")]
    keys = {"score": "y_pred_proba", "label": "is_canceled", "time": "timestamp", "period": "month"}
    monitor = Monitor("hotel", database="sqlite://", features=list(summer.columns[:25]), **keys)
    monitor.ingest(summer, reference=True)
    monitor.ingest(winter)
    monitor.evaluate("2017-02")
    lead_time, country = monitor.explain("2016-12")["text"][:2]
    now, usual = ("{:.2g} to {:.0f}".format(*rows["lead_time"].quantile([0.25, 0.75])) for rows in (winter, summer))
    assert lead_time.startswith(f"lead_time, whose middle half of values is {now}, against {usual[:-1]}")
    now, usual = ((rows["country"] == "PRT").mean() for rows in (winter, summer))
    assert country == f"country, where {now:.0%} of values are PRT, against {usual:.0%}."


def test_no_feature_is_blamed_for_the_fall_of_that_winter(shared_data):
    """The countries and the lead times move, but the AUC is as low without the rows that they bring."""
    rows = pd.concat(pd.read_parquet(shared_data / f"hotel_{part}.parquet") for part in ("reference", "monitored"))
    keys = {"score": "y_pred_proba", "label": "is_canceled", "time": "timestamp"}
    monitor = Monitor("hotel", database="sqlite://", features=["lead_time", "country", "adr", "agent"], **keys)
    monitor.ingest(rows[rows["timestamp"] < "2017-02"])
    monitor.evaluate("2017-02")
    message, causes = monitor.alerts().query("rule == 'auc_drop'")["message"].iloc[-1], monitor.explain()
    assert "country" in causes["name"].tolist()
    assert causes.attrs["verdict"].startswith("The inputs look as before")
    assert causes.attrs["verdict"] in message
