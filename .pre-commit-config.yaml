# These use the checkout's own environment: run ./run_all.sh setup first.
repos:
  - repo: local
    hooks:
      - {id: ruff-check, name: ruff check, entry: .conda/bin/ruff check --fix, language: system, types: [python]}
      - {id: ruff-format, name: ruff format, entry: .conda/bin/ruff format, language: system, types: [python]}
      - {id: jupytext, name: jupytext, entry: .conda/bin/jupytext --sync, language: system, files: '^notebooks/.*\.(py|ipynb)$', require_serial: true}
