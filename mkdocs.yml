site_name: faultsift
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - .ci/mkdocs_hooks.py
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            separate_signature: true
            filters: ["!^_"]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start:
      - A first diagnosis: index.md
      - Analysis without training: analysis.md
      - Recording data: recording.md
      - Your data: data.md
      - Verdicts: verdicts.md
      - Validation: validation.md
      - The default recipe: auto.md
      - Cycles, sounds and process logs: machines.md
      - Feature tables: tables.md
      - Healthy data only: healthy-only.md
  - Use:
      - Reports: report.md
      - The web app: serving.md
      - The test stand: watch.md
      - MQTT and OPC UA: plant.md
      - Forecasts: forecast.md
      - The fleet: fleet.md
      - Remaining useful life: rul.md
      - Comparing recipes: compare.md
      - The five systems: systems.md
      - Scale: scale.md
  - Reference:
      - Commands and API: api.md
      - API reference: reference.md
      - Recipes: recipes.md
      - Features: features.md
      - Formats: formats.md
      - The model file: model-file.md
      - Limits: limits.md
      - Benchmarks: benchmarks.md
  - Building blocks:
      - Signal functions: signal.md
      - Optimisers: optimizers.md
      - SVMs: svm.md
      - Other models: models.md
      - Simulators: simulators.md
      - Architecture: architecture.md
