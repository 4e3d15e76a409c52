# Lets an overlay's `images` also set DAGSTER_CURRENT_IMAGE, the image of the Jobs.
images:
  - kind: Deployment
    path: spec/template/spec/containers/env/value
