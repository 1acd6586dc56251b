"""The only way out. A query reads in its caller's transaction, writes nothing and returns plain values.

To add one, add a module with a function that takes a `Snapshot`. The pass reads through this package too.
"""

from typing import Any

Row = dict[str, Any]
