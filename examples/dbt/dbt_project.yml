name: churn
profile: churn
version: "1.0"

flags:
  send_anonymous_usage_stats: false

models:
  churn:
    +materialized: table
