"""Writers and schedulers race and are killed. ROCMONITOR_SOAK_KILLS sets how often; `pytest -s` shows the tally."""

import os
import random
import signal
import time
from functools import partial

import pandas as pd
from support import assert_history_is, eventually, scored
from support.fault_children import (
    SOAK_MONITORS,
    STEPS_A_ROUND,
    in_turn,
    race,
    round_rows,
    schedule,
    show_writing,
    write,
)
from support.fault_rig import (
    PROCESSES,
    assert_all_was_told,
    assert_same_history,
    exit_code,
    firing,
    text_of,
    write_config,
)

from rocmonitor import Monitor

KILLS = int(os.environ.get("ROCMONITOR_SOAK_KILLS", "15"))
WRITERS, SCHEDULERS = 8, 2
SETTINGS = "".join(
    f"[monitors.{name}]\nsegments = ['channel']\nwindows = [3]\nalerts = {{ min_auc = 0.85 }}\n"
    "reference = { since = 2025-03-01, until = 2025-03-04 }\n"
    for name in SOAK_MONITORS
)


def test_killed_writers_and_schedulers_lose_no_row_and_no_alert(database, sqlite, tmp_path, hook, children):
    config = write_config(tmp_path, SETTINGS, database=database, every="0.1s", notify=[hook.url])
    log, chance = tmp_path / "log", random.Random(0)
    steps_done, finishing = PROCESSES.RawArray("q", WRITERS), PROCESSES.RawValue("b")
    is_writing = PROCESSES.RawArray("b", WRITERS + SCHEDULERS)

    def start(slot):
        work = partial(write, config, slot, steps_done, finishing) if slot < WRITERS else partial(schedule, config, log)
        return children.start(in_turn, partial(show_writing, is_writing, slot), work)

    running, kills_in_writes = [start(slot) for slot in range(WRITERS + SCHEDULERS)], 0
    for kill in range(KILLS):
        time.sleep(chance.uniform(0, 0.2))
        slot = _writing_slot(is_writing, chance) if kill % 2 else chance.randrange(len(running))
        running[slot].kill()
        assert exit_code(running[slot]) == -signal.SIGKILL
        kills_in_writes += is_writing[slot]
        is_writing[slot] = False
        running[slot] = start(slot)
    finishing.value = True
    assert [exit_code(writer) for writer in running[:WRITERS]] == [0] * WRITERS
    monitors = [Monitor.open(name, config) for name in SOAK_MONITORS]
    eventually(lambda: not any(monitor.status().is_behind for monitor in monitors), seconds=120)
    for scheduler in running[WRITERS:]:
        scheduler.kill()
        scheduler.join()

    (tmp_path / "clean").mkdir()
    clean_config = write_config(tmp_path / "clean", SETTINGS, database=sqlite)
    for first, monitor in enumerate(monitors):
        monitor.evaluate()
        rounds = [
            (writer, n) for writer in range(first, WRITERS, 2) for n in range(steps_done[writer] // STEPS_A_ROUND)
        ]
        rows = pd.concat(round_rows(*one) for one in rounds)
        clean = Monitor.open(monitor.name, clean_config)
        clean.ingest(rows)
        clean.evaluate()
        assert_history_is(monitor.history(), rows)
        assert_same_history(monitor, clean)
        assert len(monitor.batches()) == 2 * len(rounds)
        assert firing(monitor) == firing(clean) != []
        assert_all_was_told(monitor, hook.bodies)
    # On a busy machine the short lease can run out, which is no fault.
    assert [line for line in text_of(log).splitlines() if line.startswith("ERROR") and "took over" not in line] == []
    messages = len({body["id"] for body in hook.bodies})
    print(
        f"\n{KILLS} kills, {kills_in_writes} of them in a write; {sum(steps_done)} steps; "
        f"{messages} messages, {len(hook.bodies) - messages} repeated"
    )


def _writing_slot(is_writing, chance):
    """Most moments are harmless, so every other kill waits a little for a process that is in mid-write."""
    slots = chance.sample(range(len(is_writing)), len(is_writing))
    for _ in range(1000):
        for slot in slots:
            if is_writing[slot]:
                return slot
        time.sleep(0.001)
    return slots[0]


def test_the_first_writers_of_a_monitor_all_succeed(database, children):
    names, barrier, errors = [f"m{n}" for n in range(4)], PROCESSES.Barrier(6), PROCESSES.SimpleQueue()
    racers = [children.start(race, database, names, scored(1, seed=n), barrier, errors) for n in range(6)]
    assert [exit_code(racer) for racer in racers] == [0] * 6
    assert errors.empty(), errors.get()
    assert [len(Monitor(name, database=database).batches()) for name in names] == [6] * 4
