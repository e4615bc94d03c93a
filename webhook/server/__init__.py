"""The webhook: Flask under gunicorn, with TLS, reloading and metrics."""
