from support.site import cli, client_for, odd_name, reader, rows, site  # noqa: F401
