site_name: tfinv
strict: true
use_directory_urls: false  # so that the site also opens from a folder
theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false  # it would be fetched from elsewhere
hooks: [scripts/site_pages.py]
not_in_nav: /results/*.md
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Audit and repair:
      - audit.md
      - verdicts.md
      - production.md
      - tasks.md
      - images.md
      - fix.md
      - remedies.md
      - models.md
      - data.md
      - what-opens.md
      - export.md
      - serving.md
  - Build and measure:
      - layers.md
      - rotation-and-size.md
      - training.md
      - measuring.md
      - studies.md
      - results.md
      - engines.md
      - performance.md
  - Reference:
      - glossary.md
      - commands.md
      - python.md
      - formats.md
      - development.md
      - CHANGELOG.md
