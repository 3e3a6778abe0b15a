version: "2"

run:
  build-tags: [cluster, torch]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^testing\.(T|TB|B|F|common)\.Skip(f|Now)?$
          msg: a skipped test is a failure; install what it needs in scripts/install-deps
  exclusions:
    presets: [std-error-handling]
    paths: [web/node_modules]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
