"""A cause is named only with proof, and each alert ends with the step that it calls for."""

import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support.alert_streams import day, generator

from rocmonitor import Monitor
from rocmonitor.queries.causes import read_explanation, read_feature_courses, read_incident_explanation
from rocmonitor.queries.snapshot import read_monitor

FEATURES = ["amount", "distance", "weather", "trade"]
RISKS = {"food": 0.0, "travel": 1.5, "gaming": -1.5}
BREAKS = {
    "null": ("distance", lambda values: np.nan),
    "stuck": ("distance", lambda values: 12.5),
    "larger units": ("distance", lambda values: values * 1000),
    "smaller units": ("distance", lambda values: values / 1000),
    "new code": ("trade", lambda values: "n/k"),
}


def inputs(rng, days, per_day=2000):
    count = len(days) * per_day
    amount, distance, weather = rng.normal(size=(3, count))
    rows = pd.DataFrame({"time": np.repeat([day(number) for number in days], per_day), "amount": amount})
    others = {"trade": rng.choice(list(RISKS), count), "channel": rng.choice(["app", "web"], count, p=[0.1, 0.9])}
    return rows.assign(distance=20 * np.exp(distance), weather=weather, **others)


def scored(rows):
    distance, trade = np.log(rows["distance"].fillna(20) / 20), rows["trade"].map(RISKS).fillna(0)
    return rows.assign(score=expit(0.6 * rows["amount"] + 1.2 * distance + 0.5 * rows["weather"] + trade - 3))


def labelled(rng, rows):
    """The scores are the true chances."""
    rows = scored(rows)
    return rows.assign(label=(rng.random(len(rows)) < rows["score"]).astype(int))


def broken(rng, rows, fault, share=1.0):
    feature, spoil = BREAKS[fault]
    return scored(rows.assign(**{feature: rows[feature].mask(rng.random(len(rows)) < share, spoil(rows[feature]))}))


def with_labels_shuffled(rng, rows, which):
    return rows.assign(label=rows["label"].mask(which, rng.permutation(rows["label"])))


def evaluated(*parts, **keys):
    monitor, rows = Monitor("fraud", database="sqlite://", **{"features": FEATURES} | keys), pd.concat(parts)
    monitor.ingest(rows)
    monitor.evaluate(rows["time"].max() + timedelta(days=1))
    return monitor


def incident(monitor, rule, segment="all"):
    alerts = monitor.alerts()
    return alerts[(alerts["rule"] == rule) & (alerts["segment"] == segment)].sort_values("started_at").iloc[-1]


def date(number):
    return f"{day(number):%Y-%m-%d}"


@pytest.fixture
def rng():
    return generator()


def test_a_feature_that_drifts_while_the_labels_change_is_not_blamed(rng):
    later = inputs(rng, range(35, 42))
    later = labelled(rng, later.assign(weather=later["weather"] + 1.5))
    later = with_labels_shuffled(rng, later, rng.random(len(later)) < 0.5)
    monitor = evaluated(labelled(rng, inputs(rng, range(35))), later)
    message = incident(monitor, "auc_drop")["message"]
    assert "Likely cause" not in message
    assert message.endswith("Next: check that the labels mean what they did, and if so retrain on recent ones.")
    for causes in (monitor.explain(), monitor.explain(since=day(35))):
        assert causes.attrs["verdict"].startswith("The inputs look as before, but for changes")
        assert causes.attrs["verdict"] in message
        assert (causes["name"][0], causes["is_likely"].any()) == ("weather", False)
        assert causes["figures"][0]["began"] == date(35)


def test_a_feature_whose_narrowing_accounts_for_a_fall_is_blamed(rng):
    later = inputs(rng, range(35, 45), per_day=6000)
    later = labelled(rng, later.assign(distance=20 * (later["distance"] / 20) ** 0.3))
    message = incident(evaluated(labelled(rng, inputs(rng, range(35), per_day=6000)), later), "auc_drop")["message"]
    assert "Likely cause: distance, whose middle half" in message
    assert message.endswith("Next: if the move of distance is real and will last, retrain on recent rows.")


@pytest.mark.parametrize("fault", ["null", "stuck", "new code"])
def test_a_feature_that_broke_when_a_fall_began_is_to_be_mended(rng, fault):
    later = broken(rng, labelled(rng, inputs(rng, range(35, 42), per_day=6000)), fault)
    monitor, feature = evaluated(labelled(rng, inputs(rng, range(35), per_day=6000)), later), BREAKS[fault][0]
    message = incident(monitor, "auc_drop")["message"]
    assert f"Likely cause: {feature}, where 100% of values are" in message
    assert message.endswith(f"Next: mend the feature {feature}, which broke on {date(35)}.")


def test_a_feature_that_broke_long_before_a_fall_is_not_blamed(rng):
    rows = inputs(rng, range(70))
    rows = labelled(rng, rows.assign(weather=rows["weather"].mask(rows["time"] >= day(32), 0.0)))
    monitor = evaluated(with_labels_shuffled(rng, rows, rows["time"] >= day(66)))
    causes = monitor.explain()
    assert (causes["name"][0], causes["is_likely"][0], causes["figures"][0]["began"]) == ("weather", False, date(32))


@pytest.mark.parametrize("share", [1.0, 0.4])
@pytest.mark.parametrize("fault", BREAKS)
def test_a_break_is_told_from_a_drift_and_dated(rng, fault, share):
    rows = inputs(rng, range(44), per_day=500)
    rows = scored(rows.assign(weather=rows["weather"] + (rows["time"] >= day(37))))
    monitor = evaluated(rows[rows["time"] < day(40)], broken(rng, rows[rows["time"] >= day(40)], fault, share))
    with read_monitor(monitor.deployment, "fraud") as snapshot:
        first, second = read_explanation(snapshot, day(40)).causes[:2]
    assert (first.name, first.is_break, first.figures["began"]) == (BREAKS[fault][0], True, date(40))
    assert (second.name, second.is_break, second.figures["began"]) == ("weather", False, date(37))


def test_the_same_outage_is_a_break_the_second_time_too(rng):
    rows = inputs(rng, range(75), per_day=500)
    is_out = rows["time"].between(day(35), day(44)) | (rows["time"] >= day(72))
    monitor = evaluated(scored(rows.assign(distance=rows["distance"].mask(is_out))))
    with read_monitor(monitor.deployment, "fraud") as snapshot:
        (cause,) = read_explanation(snapshot, day(72)).likely
    assert (cause.is_break, cause.figures["began"]) == (True, date(72))


def test_where_values_come_in_lumps_one_more_lump_is_no_break(rng):
    rows = inputs(rng, range(41), per_day=500)
    for number, distance in ((10, 15.0), (20, 25.0), (40, 900.0)):
        rows.loc[rows.index[rows["time"] == day(number)][:150], "distance"] = distance
    rows["distance"] = rows["distance"].mask(rows.index % 50 == 0, 800.0 + rows.index % 97)  # such lengths are usual
    monitor = evaluated(scored(rows))
    with read_monitor(monitor.deployment, "fraud") as snapshot:
        (cause,) = read_explanation(snapshot, day(40)).likely
    assert (cause.name, cause.is_break) == ("distance", False)


@pytest.mark.parametrize("is_broken", [True, False])
def test_a_move_of_the_scores_is_an_alert_only_if_a_feature_broke(rng, is_broken):
    later = inputs(rng, range(35, 39))
    later = later.assign(distance=later["distance"] * 1000) if is_broken else later.assign(weather=later["weather"] + 4)
    monitor = evaluated(labelled(rng, inputs(rng, range(35))), labelled(rng, later))
    assert incident(monitor, "score_shift")["level"] == ("alert" if is_broken else "notice")


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("has_labels", [True, False])
def test_the_advised_threshold_brings_the_flag_rate_back(rng, sign, has_labels):
    def rows(days, shift=0.0):
        found = labelled(rng, inputs(rng, days, per_day=10_000))
        return found.assign(score=sign * expit(np.log(found["score"] / (1 - found["score"])) + shift))

    keys = {"higher_is": "positive" if sign > 0 else "negative", "labels": {"wait": "20d"}}
    before, moved, next_week = rows(range(32)), rows(range(32, 35), 1.0), rows(range(35, 42), 1.0)
    monitor = evaluated(before, moved if has_labels else moved.assign(label=None), threshold=sign * 0.6, **keys)
    message = incident(monitor, "flag_rate")["message"]
    advised = float(re.search(r"a threshold of (\S+) would flag the usual share", message)[1])
    usual = (sign * before["score"] >= 0.6).groupby(before["time"]).mean()
    assert usual.min() < (sign * next_week["score"] >= sign * advised).mean() < usual.max()
    assert message.count("Next: ") == 1
    if has_labels:
        assert "The ranking holds, and no feature broke. Next: a threshold of" in message
        assert 0.1 < sign * float(re.search(r"the best one, by TPR − FPR, is about (\S+)\.$", message)[1]) < 0.5
    else:
        assert "The ranking holds" not in message


def test_without_labels_it_says_when_they_will_show_whether_the_ranking_holds(rng):
    before, moved = labelled(rng, inputs(rng, range(35))), scored(inputs(rng, [35]))
    monitor = evaluated(before, moved.assign(score=np.sqrt(moved["score"])), threshold=0.6)
    wait = monitor.config.labels.wait.days
    assert f"whether the ranking holds by about {date(36 + wait)}" in incident(monitor, "flag_rate")["message"]


def test_a_fall_in_one_segment_has_one_answer_that_stays_after_it_is_over(rng):
    rows = labelled(rng, inputs(rng, range(70), per_day=4000))
    rows["channel"] = np.where(rows.index % 50, "web", "app")  # too small to move the whole
    rows["weather"] += rows["time"] >= day(35)
    is_bad = (rows["channel"] == "app") & rows["time"].between(day(35), day(47))
    rows = with_labels_shuffled(rng, rows, is_bad)
    monitor = evaluated(rows[rows["time"] < day(48)], segments=["channel"], alerts={"min_drop": 0.03})
    message = incident(monitor, "auc_drop", "channel=app")["message"]
    assert "The inputs of all rows look as before" in message
    assert message.endswith("Next: find what changed in channel=app, and retrain on its recent labels.")
    assert monitor.explain().attrs["verdict"].startswith("Likely cause: channel=app, whose AUC has fallen. The inputs")
    assert "channel=app" in monitor.explain(since=day(35)).query("is_likely")["name"].tolist()
    monitor.ingest(rows[rows["time"] >= day(48)])
    monitor.evaluate(day(70))
    with read_monitor(monitor.deployment, "fraud") as snapshot:
        for since, segment in ((None, "all"), (day(30), "all"), (day(30), "channel=app")):
            found = read_incident_explanation(snapshot, since, day(70), segment)
            assert [cause.name for cause in found.likely] == ["channel=app"]
        courses = read_feature_courses(snapshot, found, None, most=2)
    weather, other = (np.array(list(course.values())) for course in courses.values())
    assert next(iter(courses)) == "weather"
    assert (weather > 0.25).tolist() == [number >= 35 for number in range(30, 70)]
    assert other.max() < 0.1


def test_a_cause_gives_no_auc_of_a_segment_whose_labels_are_young(rng):
    rows = labelled(rng, inputs(rng, range(60), per_day=6000))
    rows = with_labels_shuffled(rng, rows, (rows["channel"] == "web") & (rows["time"] >= day(54)))
    rows["known"] = rows["time"] + pd.to_timedelta(rng.uniform(0, 10, len(rows)), "D")
    is_known = (rows["label"] == 1) & (rows["known"] < day(60))
    rows = rows.assign(label=rows["label"].where(is_known), known=rows["known"].where(is_known))
    labels = {"known_at": "known", "missing": "negative", "wait": "10d"}
    monitor = evaluated(rows, segments=["trade", "channel"], labels=labels)
    message, causes = incident(monitor, "auc_drop")["message"], monitor.explain().query("kind == 'segment'")
    assert "channel=web" in message
    assert not re.search(r"0\.\d{3}", message[message.index("channel=web") :])
    assert not any(figures.get("auc") for figures in causes["figures"])


def released(rows):
    """From day 35 on, a second version gives the same ranks on another scale. Day 35 has both."""
    is_new = (rows["time"] > day(35)) | ((rows["time"] == day(35)) & (rows["channel"] == "app"))
    rows = rows.assign(model=np.where(is_new, "v2", "v1"), used=np.where(is_new, 300 + 100 * 0.6**0.2, 0.6))
    return rows.assign(score=rows["score"].mask(is_new, 300 + 100 * rows["score"] ** 0.2))


VERSIONED = {"version": "model", "threshold": "used", "segments": ["channel", "trade"]}


def test_a_new_scale_blames_no_feature_and_no_segment(rng):
    rows = inputs(rng, range(42))
    rows = labelled(rng, rows.assign(weather=rows["weather"] + (rows["time"] >= day(35))))
    monitor = evaluated(released(rows), **VERSIONED)
    for until in (day(36), None):
        causes = monitor.explain(since=day(35), until=until)
        assert (causes["name"].tolist(), causes["is_likely"].any()) == (["weather"], False)


def test_a_break_and_a_segment_that_falls_are_found_on_a_new_scale(rng):
    rows = labelled(rng, inputs(rng, range(50)))
    before, later = rows[rows["time"] < day(43)], rows[rows["time"] >= day(43)]
    for spoilt, name in (
        (broken(rng, later, "null"), "distance"),
        (with_labels_shuffled(rng, later, later["trade"] == "travel"), "trade=travel"),
    ):
        monitor = evaluated(released(pd.concat([before, spoilt])), **VERSIONED)
        assert monitor.explain(since=day(43)).query("is_likely")["name"].tolist()[0] == name


def test_bands_of_whole_numbers_are_whole_and_long_names_are_not_cut(rng, tmp_path):
    name = "days_between_the_booking_and_the_arrival_of_the_guest"
    rows = inputs(rng, range(34), per_day=500)
    rows[name] = np.floor(rng.exponential(100, len(rows)) * np.where(rows["time"] < day(31), 1, 0.3))
    monitor = evaluated(rows.assign(score=rows[name] + rows["amount"]), features=[name])
    with read_monitor(monitor.deployment, "fraud") as snapshot:
        (cause,) = read_explanation(snapshot, day(31)).likely
    bands = [[int(end.replace(",", "")) for end in bar.label.split(" to ")] for bar in cause.bars]
    assert [band[0] for band in bands[1:5]] == [band[-1] + 1 for band in bands[:4]]
    monitor.report(tmp_path / "report.html")
    chart = (tmp_path / "report.html").read_text().partition('id="features"')[2].partition("</svg>")[0]
    assert name in re.sub("<[^>]*>", "", chart)


def test_a_cause_is_sought_again_when_its_rows_are_replaced(rng):
    monitor = evaluated(labelled(rng, inputs(rng, range(35))))
    later = labelled(rng, inputs(rng, [35], per_day=10_000))
    for spoilt, is_blamed in (
        (broken(rng, later, "null"), True),
        (with_labels_shuffled(rng, later, later.index >= 0), False),
    ):
        monitor.ingest(spoilt, "day 35", replace=True)
        monitor.evaluate(day(36))
        assert ("mend the feature distance" in incident(monitor, "auc_drop")["message"]) is is_blamed
