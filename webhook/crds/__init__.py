"""What an API server does to an object by its schema: defaults and validation. `check` has to do that itself."""
