"""The routes of the dashboard and the HTTP API. They need the extra `server`."""
