image: registry.example.com/ml/trainer:latest
ttl: 30
tokenSecret: mlrun-auth-secrets.5f3a
