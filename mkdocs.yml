site_name: Kedi
site_description: Typed language-model calls in Jupyter
# So that the pages also open from a folder. Only the search needs a server.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - index.md
      - getting-started.md
      - notebooks.md
      - language.md
      - Example notebooks:
          - notebooks/tour.md
          - notebooks/pandas.md
          - notebooks/tables.md
          - notebooks/labelling.md
          - notebooks/catalogues.md
          - notebooks/invoices.md
          - notebooks/evaluation.md
          - notebooks/tools.md
  - Label and extract:
      - tables.md
      - columns.md
      - files.md
      - whole-tables.md
      - documents.md
      - media.md
  - Check:
      - quality.md
      - confidence.md
      - decisions.md
      - testing.md
      - observing.md
  - Pay less:
      - store.md
      - cassettes.md
      - agreement.md
      - batches.md
  - Choose a model:
      - models.md
      - embedded-model.md
      - providers.md
      - harnesses.md
  - Build agents:
      - agents.md
      - history.md
      - subagents.md
      - capabilities.md
      - hooks.md
      - code-mode.md
      - artifacts.md
      - a2a.md
  - Run and share:
      - python-api.md
      - command-line.md
      - sessions.md
      - packages.md
      - jupyterlab.md
      - editors.md
      - platforms.md
      - security.md
  - API:
      - api/index.md
      - api/procedures.md
      - api/media.md
      - api/agents.md
      - api/hooks.md
      - api/decisions.md
      - api/adapters.md
      - api/errors.md
  - Project:
      - performance.md
      - faults.md
      - upstream.md
      - architecture.md
      - contributing.md

theme:
  name: material
  # The theme would otherwise load its fonts from Google.
  font: false
  logo: images/logo.svg
  favicon: images/logo.svg
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: white
      toggle: {icon: material/weather-night, name: Use dark colours}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
      toggle: {icon: material/weather-sunny, name: Use light colours}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

hooks: [tools/site_pages.py]
watch: [CONTRIBUTING.md, notebooks, kedi, kedi_lang]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            preload_modules: [kedi_lang, kedi_kernel]
            # Members that Kedi's packages use among themselves.
            filters:
              - "!^(_|generate$|start_afresh$|for_session$|normalized$|cause_name$|from_entries$|headers$)"
              - "!^(queue|lane|go_on_in_child|loaded|fetched)$"
            heading_level: 3
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
