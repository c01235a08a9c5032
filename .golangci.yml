version: "2"
run:
  build-tags: [e2e]
linters:
  enable:
  - bodyclose
  - copyloopvar
  - errorlint
  - forbidigo
  - gochecknoinits
  - gocritic
  - misspell
  - modernize
  - noctx
  - nolintlint
  - revive
  - unconvert
  - usestdlibvars
  - usetesting
  settings:
    forbidigo:
      forbid:
      - pattern: ^(fmt\.Print.*|print|println|os\.Std(out|err))$
        msg: only pkg/cmd and pkg/report print, to the streams that they are given
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
    - path: ^(cmd|e2e|hack|pkg/testenv)/
      linters: [forbidigo]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kubectl-machines/kubectl-machines]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
