name: Apple silicon

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash # with pipefail

jobs:
  checks:
    name: ${{ matrix.name }}
    runs-on: macos-15
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Tests, with nothing installed first
            command: packaging/check
          - name: Seatbelt and search
            brew: ripgrep
            command: packaging/check tests/permissions tests/builtin
          - name: Benchmark
            brew: ripgrep tmux
            command: packaging/bench | tee -a "$GITHUB_STEP_SUMMARY"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - if: matrix.brew
        run: brew install ${{ matrix.brew }}
      - run: ${{ matrix.command }}

  bundle:
    name: Tiller.app
    runs-on: macos-15
    timeout-minutes: 90
    env:
      TILLER_DIST: ${{ github.workspace }}/dist
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0
      - run: brew install ripgrep
      - name: Take the Developer ID, for a tag where it is set
        if: github.ref_type == 'tag' && vars.SIGNING_IDENTITY != ''
        env:
          IDENTITY: ${{ vars.SIGNING_IDENTITY }}
          CERTIFICATE: ${{ secrets.CERTIFICATE_P12_BASE64 }}
          CERTIFICATE_PASSWORD: ${{ secrets.CERTIFICATE_PASSWORD }}
          APPLE_ID: ${{ secrets.APPLE_ID }}
          APPLE_TEAM_ID: ${{ secrets.APPLE_TEAM_ID }}
          APPLE_APP_PASSWORD: ${{ secrets.APPLE_APP_PASSWORD }}
        run: |
          keychain="$RUNNER_TEMP/signing.keychain-db"
          password=$(uuidgen)
          security create-keychain -p "$password" "$keychain"
          security set-keychain-settings -lut 7200 "$keychain"
          security unlock-keychain -p "$password" "$keychain"
          base64 --decode <<<"$CERTIFICATE" >"$RUNNER_TEMP/identity.p12"
          security import "$RUNNER_TEMP/identity.p12" -k "$keychain" -P "$CERTIFICATE_PASSWORD" -T /usr/bin/codesign
          rm "$RUNNER_TEMP/identity.p12"
          security set-key-partition-list -S apple-tool:,apple: -k "$password" "$keychain" >/dev/null
          security list-keychains -d user -s "$keychain" login.keychain-db
          echo "TILLER_SIGNING_IDENTITY=$IDENTITY" >>"$GITHUB_ENV"
          if [ -n "$APPLE_ID" ]; then
            xcrun notarytool store-credentials tiller --keychain "$keychain" \
              --apple-id "$APPLE_ID" --team-id "$APPLE_TEAM_ID" --password "$APPLE_APP_PASSWORD"
            printf 'TILLER_NOTARY_PROFILE=tiller\nTILLER_NOTARY_KEYCHAIN=%s\n' "$keychain" >>"$GITHUB_ENV"
          fi
      - name: Build the disk image, and use the app that it holds
        run: packaging/try-installs bundle
      - uses: actions/upload-artifact@v4
        with:
          name: Tiller
          path: |
            dist/*.dmg
            dist/*.cdx.json
          if-no-files-found: error
      - name: Use the wheel and a git install
        run: packaging/try-installs wheel git
