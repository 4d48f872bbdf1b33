site_name: gradnoise
site_dir: out/docs
# Each page is a file of its own, so the site also opens with no server.
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false  # The theme would load it from another host. Pygments colours the code instead.
  navigation_depth: 2
extra_css: [site.css]
plugins: []  # The default is the search plugin, which needs a server.

markdown_extensions:
  - codehilite:
      guess_lang: false
      noclasses: true

# `mkdocs build --strict` fails on each of these warnings.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Guides:
      - diagnosing.md
      - nan.md
      - advice.md
      - backends.md
      - engines.md
      - data.md
      - own-models.md
      - own-svi.md
      - own-estimators.md
      - own-library.md
      - reports.md
      - sweeps.md
      - regressions.md
      - github.md
  - Reference:
      - command-line.md
      - python.md
      - estimators.md
      - posteriors.md
      - json.md
      - results.md
      - methods.md
  - Proofs:
      - theory.md
      - brackets.md
      - quadrature.md
  - Calibrations:
      - verdicts.md
      - performance.md
  - Development:
      - architecture.md
