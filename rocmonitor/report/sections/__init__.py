"""The sections of a monitor's page. To add one, add a module here, a template, and a line to `SECTIONS`."""
