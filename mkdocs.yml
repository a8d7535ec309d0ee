site_name: evalreport
use_directory_urls: false  # The built site then opens from the file system.
theme:
  name: readthedocs
  highlightjs: false  # It loads from a CDN.
  navigation_depth: 2
extra_css: [extensions/site.css]
exclude_docs: |
  extensions/*.py
  __pycache__/
not_in_nav: examples/*
hooks: [docs/extensions/repository_pages.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/extensions/option_docstrings.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false  # The options are passed as **options.
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Guides:
      - guides/first-report.md
      - guides/release-gate.md
      - guides/pytest.md
      - guides/error-analysis.md
      - guides/threshold.md
      - guides/model-selection.md
      - guides/other-tasks.md
      - guides/files.md
      - guides/batches.md
      - guides/llm-judge.md
  - Reference:
      - api.md
      - python-api.md
      - command.md
      - inputs.md
      - tasks.md
      - regression.md
      - metrics.md
      - report.md
      - review.md
      - fairness.md
      - decisions.md
      - comparison.md
      - leaderboard.md
      - datasets.md
  - Integrations:
      - mlflow.md
      - trackers.md
      - streaming.md
      - spark.md
  - Methods and measurements:
      - statistics.md
      - performance.md
  - Development:
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
