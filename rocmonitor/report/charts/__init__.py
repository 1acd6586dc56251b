"""The charts of a monitor's page and report."""
