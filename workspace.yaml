# Serves the study folder named by HISTO_STUDY.
load_from:
  - python_module:
      module_name: histo_assets.definitions
      location_name: histo_assets
