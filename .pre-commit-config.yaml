default_install_hook_types: [pre-commit, pre-push]
repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint
        entry: make lint
        language: system
        pass_filenames: false
        stages: [pre-commit]
      - id: ci
        name: .ci/run
        entry: .ci/run
        language: system
        pass_filenames: false
        stages: [pre-push]
