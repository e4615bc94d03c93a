"""What the API server does with a custom resource around the webhooks, done offline: defaults and schema checks."""
