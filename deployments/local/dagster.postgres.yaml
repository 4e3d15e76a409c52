# A study's Dagster instance on Postgres. Copy it to STUDY/.dagster/dagster.yaml: see README.md.
storage:
  postgres:
    postgres_db:
      # SQLAlchemy would choose psycopg 3, but dagster-postgres brings psycopg2.
      scheme: postgresql+psycopg2
      hostname: 127.0.0.1
      port: 5432
      # One database for each study.
      db_name: dagster
      username: dagster
      password: {env: DAGSTER_PG_PASSWORD}
telemetry:
  enabled: false
nux:
  enabled: false
python_logs:
  python_log_level: WARNING
concurrency:
  runs:
    max_concurrent_runs: 8
  pools:
    # A model uses every core, or every GPU, by itself.
    default_limit: 1
    granularity: run
run_queue:
  dequeue_interval_seconds: 2
run_monitoring:
  enabled: true
  free_slots_after_run_end_seconds: 60
retention:
  sensor:
    purge_after_days:
      skipped: 2
