name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: actions/setup-go@v5
      with:
        go-version-file: go.mod
    - run: make test check-pins
    - run: make dist VERSION="$GITHUB_REF_NAME" RELEASES="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download"
    - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.repository }}
