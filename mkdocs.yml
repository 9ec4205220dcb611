site_name: sparkstream_er
site_description: Entity resolution on Spark Structured Streaming
site_dir: build/site
use_directory_urls: false # The built pages also open straight from the disk.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.indexes, navigation.tabs]

markdown_extensions:
  - pymdownx.highlight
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
            docstring_section_style: list
            filters: ["!^_"]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - guides/customer-master.md
      - guides/catalogue.md
      - guides/change-data-capture.md
      - guides/recent-records.md
      - guides/review-and-correct.md
      - guides/deploy.md
      - guides/sizing.md
      - guides/upgrade.md
  - Topics:
      - Finding entities:
          - choosing-settings.md
          - blocking.md
          - matching.md
          - one-to-one.md
          - clustering.md
      - Streams and tables:
          - streaming.md
          - live-tables.md
          - large-windows.md
          - publishing.md
          - look-up.md
          - changing-settings.md
          - erasing.md
      - Checking and correcting:
          - report.md
          - review.md
          - correcting.md
      - Running a job:
          - command-line.md
          - job-file.md
          - kafka.md
          - deployment.md
          - operations.md
      - Other methods:
          - sorted-neighborhood.md
          - sql-queries.md
          - sparker.md
      - Figures:
          - quality.md
          - performance.md
          - limits.md
          - paper.md
      - Inside:
          - how-it-works.md
          - formats.md
  - Reference:
      - reference/index.md
      - reference/resolve.md
      - reference/tables.md
      - reference/open-table.md
      - reference/input-and-output.md
      - reference/records-and-blocks.md
      - reference/graph.md
      - reference/matches-and-entities.md
      - reference/measuring.md
      - reference/other-methods.md
      - reference/schemas.md
  - Glossary: glossary.md
