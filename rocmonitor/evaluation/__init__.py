"""One pass over a monitor: join late labels, roll up, restate the history, judge, deliver."""
