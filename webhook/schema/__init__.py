"""What the API server does with a custom resource before and after webhooks, done offline: defaults and schema checks."""
