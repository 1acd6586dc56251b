"""How the rules fare over 18 months of monthly retraining, with really trained models.

    python benchmarks/versions.py [--seed N] [--runs N] [--only STORY] [--replay] [--cost]

Each month a model is trained on the last three, and rolled out to 10%, 50% and all of the payments. Models take turns
to be a logistic regression, read as a probability or as points, or boosted trees. The riskiest payments are blocked and
get no label, the next are reviewed within a day, and other frauds are charged back within 120 days.

A trial is one backfill with dated labels and one pass, 45 days after its fault began. Those days are all still young,
and a verdict on young labels uses only what was known on its day. `--replay` runs a pass each day instead.
"""

import argparse
import logging
import time
from statistics import median

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from rocmonitor import Monitor

START, DAY = pd.Timestamp("2024-01-01", tz="UTC"), pd.Timedelta(days=1)
MONTH, MONTHS, TRAINING_MONTHS = 30, 18, 3
PAYMENTS_A_DAY, FRAUDS_A_DAY, FEATURES = 2500, 50, 8
SEPARATION = 2.1  # of the frauds from the others, in standard deviations: an AUC of 0.93
BLOCKED, REVIEWED = 0.002, 0.02  # shares of the payments
LONGEST_DELAY = 120
STAGES = (0.1,) * 3 + (0.5,) * 4  # the new version's share on each of its first days
FALL, FOLLOWED = 0.08, 45  # of the AUC; and the days for which a fault is followed
FAULT_MONTHS = (7, 11, 15)  # far enough apart that a run holds three trials
SETTINGS = {
    "version": "model",
    "threshold": "used",
    "windows": [1],
    "labels": {"never": ["decision=block"], "missing": "negative", "known_at": "known", "wait": f"{LONGEST_DELAY}d"},
}
STORIES = {
    "sound": "Sound releases",
    "bad": "A release that lowers the AUC by 0.08",
    "bad-in-incident": "The same, while an older incident fires",
    "new-fraud": "New fraud that hits all versions alike, from any day of a month",
    "new-fraud-in-rollout": "The same, from a day of a roll-out",
}


def payments(random, hidden_from):
    """Fraud drifts a little each month. From each day of `hidden_from`, for so many days, some is like honest rows."""
    day = np.repeat(np.arange(-TRAINING_MONTHS * MONTH, MONTHS * MONTH), PAYMENTS_A_DAY)
    is_fraud = random.random(len(day)) < FRAUDS_A_DAY / PAYMENTS_A_DAY
    directions = 1 + np.cumsum(random.normal(0, 0.1, (TRAINING_MONTHS + MONTHS, FEATURES)), axis=0)
    directions *= SEPARATION / np.linalg.norm(directions, axis=1, keepdims=True)
    shows = is_fraud.copy()
    for first, length in hidden_from:
        shows &= ~((day >= first) & (day < first + length) & (random.random(len(day)) < FALL / 0.43))
    features = random.standard_normal((len(day), FEATURES), np.float32)
    features[shows] += directions[day[shows] // MONTH + TRAINING_MONTHS]
    return day, features, is_fraud


def trained(random, month, features, is_fraud):
    """A function that scores payments. Training takes all frauds and a share of the others, which moves the scale."""
    chosen = is_fraud | (random.random(len(is_fraud)) < random.uniform(0.05, 0.15))
    trees = HistGradientBoostingClassifier(max_iter=80, max_depth=3, learning_rate=0.2, early_stopping=False)
    model = (trees if month % 3 == 2 else LogisticRegression()).fit(features[chosen], is_fraud[chosen])
    if month % 3 == 1:
        return lambda rows: 500 + 40 * model.decision_function(rows)
    return lambda rows: model.predict_proba(rows)[:, 1]


def spoilt(random, score, features, is_fraud):
    """The same model, served with so much noise in its inputs that its AUC is lower by `FALL`."""
    chosen = is_fraud | (random.random(len(is_fraud)) < 0.05)
    features, is_fraud, noise = features[chosen], is_fraud[chosen], random.normal(size=(chosen.sum(), FEATURES))
    wanted, low, high = roc_auc_score(is_fraud, score(features)) - FALL, 0.0, 4.0
    for _ in range(10):
        size = (low + high) / 2
        low, high = (size, high) if roc_auc_score(is_fraud, score(features + size * noise)) > wanted else (low, size)
    return lambda rows: score(rows + size * random.normal(size=rows.shape))


def simulate(random, bad_months=(), hidden_from=()):
    day, features, is_fraud = payments(random, hidden_from)
    share = np.append(STAGES, 1)[np.minimum(day % MONTH, len(STAGES))]
    version = np.where(day < 0, -1, np.maximum(day // MONTH - (random.random(len(day)) >= share), 0))
    scores, thresholds, is_blocked = np.zeros(len(day)), np.zeros(len(day)), np.zeros(len(day), bool)
    for month in range(MONTHS):
        past, own = (day >= (month - TRAINING_MONTHS) * MONTH) & (day < month * MONTH), version == month
        score = trained(random, month, features[past], is_fraud[past])
        if month in bad_months:
            score = spoilt(random, score, features[past], is_fraud[past])
        review, block = np.quantile(score(features[past][-14 * PAYMENTS_A_DAY :]), [1 - REVIEWED, 1 - BLOCKED])
        scores[own], thresholds[own] = score(features[own]), review
        is_blocked[own] = scores[own] >= block
    scored = day + random.random(len(day))
    is_reviewed = scores >= thresholds
    chargeback = np.minimum(random.lognormal(np.log(22), 0.8, len(day)), LONGEST_DELAY - 1)
    known = scored + np.where(is_reviewed, random.random(len(day)), chargeback)
    has_label = (is_fraud | is_reviewed) & ~is_blocked & (known < MONTHS * MONTH)
    columns = {
        "time": START + pd.to_timedelta((scored * 86_400).astype(int), unit="s"),
        "score": scores,
        "model": pd.Categorical.from_codes(version, [f"v{month}" for month in range(MONTHS)]),
        "used": thresholds,
        "decision": pd.Categorical.from_codes(is_blocked.astype(int), ["pass", "block"]),
        "label": np.where(has_label, is_fraud, np.nan),
        "known": (START + pd.to_timedelta((known * 86_400).astype(int), unit="s")).where(has_label),
    }
    return pd.DataFrame(columns)[day >= 0]


def alerts_until(rows, day, is_replayed):
    """The rule and segment of each alert, and the number of the day at whose start it was known."""
    monitor, now = Monitor("fraud", database="sqlite://", **SETTINGS), START + day * DAY
    rows = rows[rows["time"] < now]
    rows = rows.assign(label=rows["label"].where(rows["known"] < now), known=rows["known"].where(rows["known"] < now))
    if is_replayed:
        sent = monitor.replay(rows).query("state == 'firing'")
        return sent.assign(day=(sent["at"] - START) // DAY, message=sent["text"])
    monitor.ingest(rows)
    monitor.evaluate(now)
    found = monitor.alerts().query("level == 'alert'")
    return found.assign(day=(found["started_at"] - START) // DAY + 1)


def trials(story, random, is_replayed):
    """Yield the day on which each fault of one run began, and the alerts of the days after it."""
    onsets = [month * MONTH for month in FAULT_MONTHS]
    if story.startswith("bad"):
        rows = simulate(random, FAULT_MONTHS, [(day - 45, 75) for day in onsets if story == "bad-in-incident"])
    else:
        onsets = [day + random.integers(MONTH if story == "new-fraud" else len(STAGES)) for day in onsets]
        rows = simulate(random, hidden_from=[(day, FOLLOWED) for day in onsets])
    replayed = alerts_until(rows, MONTHS * MONTH, True) if is_replayed else None
    for onset in onsets:
        alerts = replayed if is_replayed else alerts_until(rows, onset + FOLLOWED, False)
        yield onset, alerts[alerts["day"].between(onset + 1, onset + FOLLOWED)]


def report(story, runs, random, is_replayed):
    print(f"\n{STORIES[story]}")
    if story == "sound":
        alerts = pd.concat(alerts_until(simulate(random), MONTHS * MONTH, is_replayed) for _ in range(runs))
        years, kinds = runs * MONTHS * MONTH / 365, sorted(alerts["rule"] + " in " + alerts["segment"])
        print(f"  {len(alerts)} alerts in {years:.1f} years, or {len(alerts) / years:.2f} a year {kinds}")
        return
    days, wrongly_blamed = [], 0
    for onset, alerts in (trial for _ in range(runs) for trial in trials(story, random, is_replayed)):
        falls = alerts[alerts["rule"] == "auc_drop"]
        at_fault = f"model=v{onset // MONTH}" if story.startswith("bad") else "all"
        days.append(min(falls["day"][falls["segment"] == at_fault] - onset, default=np.inf))
        wrongly_blamed += not set(falls["segment"]) <= {"all", at_fault}
    found = "Named, counting from its first day at 10%," if story.startswith("bad") else "Found"
    print(f"  {found} after {median(days)} days in the median: {sorted(days)}")
    print(f"  A sound version was blamed in {wrongly_blamed} of {len(days)} trials")


def cost_of_a_pass():
    """The pass for one more day, after 1,000 days that had two versions in all, or a new one each day."""
    random, days, size = np.random.default_rng(), 1010, 200
    day = np.repeat(np.arange(days), size)
    labels = (random.random(len(day)) < 0.2).astype(int)
    rows = pd.DataFrame({"time": START + day * DAY, "label": labels, "score": random.normal(2 * labels), "used": 2.0})
    print("\nThe pass for one more day, after 1,000")
    for name, versions in (("2 versions", day * 2 // days), ("1,000 versions", day)):
        monitor, seconds = Monitor("m", database="sqlite://", version="model", threshold="used"), []
        for first, stop in [(0, 1000), *((each, each + 1) for each in range(1000, days))]:
            monitor.ingest(rows.assign(model=versions)[first * size : stop * size])
            started = time.process_time()
            monitor.evaluate(START + stop * DAY)
            seconds.append(time.process_time() - started)
        print(f"  {name}: {1000 * median(seconds[1:]):.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--only", choices=STORIES, action="append")
    parser.add_argument("--replay", action="store_true")
    parser.add_argument("--cost", action="store_true", help="only the cost of many versions")
    options = parser.parse_args()
    logging.getLogger("rocmonitor").addHandler(logging.NullHandler())
    random = np.random.default_rng(options.seed)
    for story in () if options.cost else options.only or STORIES:
        report(story, options.runs, random, options.replay)
    if options.cost or not options.only:
        cost_of_a_pass()


if __name__ == "__main__":
    main()
