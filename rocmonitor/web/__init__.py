"""The report, the dashboard and the HTTP API. The report needs only the extra `charts`; the rest needs `server`."""
