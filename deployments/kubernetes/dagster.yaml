telemetry:
  enabled: false
nux:
  enabled: false

storage:
  postgres:
    postgres_db:
      # SQLAlchemy would choose psycopg 3, but dagster-postgres brings psycopg2.
      scheme: postgresql+psycopg2
      hostname: {env: HISTO_DB_HOST}
      port: {env: HISTO_DB_PORT}
      db_name: dagster
      username: dagster
      password: {env: DAGSTER_PG_PASSWORD}
local_artifact_storage:
  module: dagster.core.storage.root
  class: LocalArtifactStorage
  config:
    base_dir: {env: TMPDIR}
compute_logs:
  module: dagster.core.storage.local_compute_log_manager
  class: LocalComputeLogManager
  config:
    base_dir: {env: HISTO_STEP_LOGS}

concurrency:
  runs:
    max_concurrent_runs: 16
  pools:
    # How many model steps run at once. Counted by run, so that work which waits for a GPU has no pod.
    default_limit: 4
    granularity: run

run_monitoring:
  enabled: true
  poll_interval_seconds: 15
  # Time for a node to be made and the image to be pulled.
  start_timeout_seconds: 900
  # Keep at 0: with more, Dagster leaves a cancelled run's step Jobs running.
  max_resume_run_attempts: 0
  free_slots_after_run_end_seconds: 60
run_retries:
  enabled: true
  max_retries: 5
  # A bad slide is not retried. The executor switches this on for a run that lost a step's pod.
  retry_on_asset_or_op_failure: false
retention:
  sensor:
    purge_after_days:
      skipped: 2

run_launcher:
  module: dagster_k8s
  class: K8sRunLauncher
  config:
    job_namespace: {env: HISTO_NAMESPACE}
    service_account_name: histo-launcher
    # Required but unused: a Job gets these settings in its command.
    instance_config_map: histo-instance
    dagster_home: /tmp
    image_pull_policy: IfNotPresent
    postgres_password_secret: histo-postgres
    # A run's tags, which anyone at the UI can type, must not change its pod.
    only_allow_user_defined_k8s_config_fields: {}
    labels:
      histo/role: work
    run_k8s_config:
      job_spec_config:
        # Replaces a pod that is lost before its run starts. Later ones see that, and exit.
        backoff_limit: 3
        # Also bounds how long a step outlives a run pod that crashed.
        ttl_seconds_after_finished: 120
      pod_spec_config:
        enable_service_links: false
        security_context:
          run_as_non_root: true
          run_as_user: 1000
          run_as_group: 1000
          fs_group: 1000
          fs_group_change_policy: OnRootMismatch
          seccomp_profile: {type: RuntimeDefault}
        volumes:
          - {name: data, persistent_volume_claim: {claim_name: histo-data}}
          - {name: cache, persistent_volume_claim: {claim_name: histo-cache}}
          - {name: scratch, empty_dir: {}}
      container_config:
        # Of every pod but a model step's, which takes its own from study.toml.
        resources:
          requests: {cpu: "1", memory: 2Gi}
          limits: {cpu: "4", memory: 16Gi}
        security_context:
          allow_privilege_escalation: false
          read_only_root_filesystem: true
          capabilities: {drop: [ALL]}
        env:
          - name: HISTO_NAMESPACE
            value_from: {field_ref: {field_path: metadata.namespace}}
        env_from:
          - config_map_ref: {name: histo-environment}
          - secret_ref: {name: histo-tokens, optional: true}
        volume_mounts:
          - {name: data, mount_path: /data}
          - {name: cache, mount_path: /cache}
          - {name: scratch, mount_path: /tmp}
