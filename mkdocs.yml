site_name: onecopy
site_dir: build/site
use_directory_urls: false # so that it can be read from the disk
theme:
  name: readthedocs
  highlightjs: false # it would come from another server
  navigation_depth: 2
validation:
  anchors: warn
  omitted_files: warn
extra_css: [site.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            inherited_members: true
            filters: public
nav:
  - index.md
  - Start: [first-steps.md, install.md, run.md, fast.md, recording.md, gpu.md]
  - Your stack: [ultralytics.md, detectron2.md, openmmlab.md, pytorch.md]
  - When it goes wrong: [troubleshooting.md, diagnostics.md]
  - Native pipeline: [pipeline.md, transforms.md, recipes.md, pixel-cache.md]
  - Your data: [formats.md, storage.md]
  - Drop-ins: [loader.md, datasets.md, stores.md]
  - Reference: [api.md, reference.md, benchmarks.md, architecture.md, store-format.md]
