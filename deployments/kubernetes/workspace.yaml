load_from:
  - grpc_server:
      location_name: histo_assets
      host: {env: HISTO_CODE_HOST}
      port: {env: HISTO_CODE_PORT}
