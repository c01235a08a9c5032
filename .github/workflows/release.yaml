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
        # The latest patch, for its security fixes. go.mod names the oldest that can build the project.
        go-version: 1.26.x
        check-latest: true
    - run: make test check-pins
    - run: make dist VERSION="$GITHUB_REF_NAME" RELEASES="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download"
    - run: |
        case $GITHUB_REF_NAME in *-*) prerelease=true ;; *) prerelease=false ;; esac
        gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes --prerelease="$prerelease" dist/*
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.repository }}
