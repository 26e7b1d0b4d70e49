site_name: MGT Lab
site_description: Detect machine-generated text, and judge its detectors
use_directory_urls: false  # so that the site also opens from the disk
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false  # it would be fetched from another site
  navigation_depth: 2

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Quick start: index.md
  - Guides:
      - checking.md
      - thresholds.md
      - data.md
      - evaluating.md
      - attacks.md
      - training.md
      - plugins.md
      - serving.md
  - Evidence:
      - default.md
      - results.md
      - performance.md
      - untested.md
  - Reference:
      - glossary.md
      - Commands: reference/cli.md
      - Python: reference/python.md
      - Detectors: reference/detectors.md
      - Attacks: reference/attacks.md
      - Exact rules: reference/rules.md
      - Stored formats: reference/formats.md
      - How the shipped detectors were made: reference/shipped.md
