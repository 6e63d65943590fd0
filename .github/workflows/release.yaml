# Publishes the image, the chart and the wheel for a tag such as v0.3.0.
# NOT RUN: this workflow has only been checked with actionlint.
#
# It needs the repository's variable REGISTRY, an OCI registry and path in lower case such as
# registry.example.com/team, and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

env:
  REGISTRY: ${{ vars.REGISTRY }}

defaults:
  run:
    shell: bash

jobs:
  wheel:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    outputs:
      version: ${{ steps.version.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: make check
      - run: .venv/bin/pytest tests/test_packaging.py
      - name: Check that the tag is the package's version
        id: version
        run: |
          version=$(.venv/bin/closeranks --version | awk '{print $NF}')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but the package is $version."
            exit 1
          fi
          echo "version=$version" >>"$GITHUB_OUTPUT"
      - run: .venv/bin/python -m build
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: dist, if-no-files-found: error}

  publish:
    needs: wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # for the release
    env:
      VERSION: ${{ needs.wheel.outputs.version }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {name: dist, path: dist}
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: azure/setup-helm@v4
      - name: Log in to the registry
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          : "${REGISTRY:?is not set: add it to the variables of the repository}"
          docker login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
          helm registry login "${REGISTRY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - name: Publish the image
        uses: docker/build-push-action@v6
        with:
          context: .
          platforms: linux/amd64,linux/arm64
          push: true
          sbom: true
          tags: ${{ env.REGISTRY }}/closeranks:${{ env.VERSION }}
      - name: Run it as the chart does, before a chart names it
        run: |
          for platform in linux/amd64 linux/arm64; do
            docker run --rm --pull always --platform "$platform" --read-only --cap-drop ALL \
              "$REGISTRY/closeranks:$VERSION" serve --help
          done
      - name: Publish the chart, with that image as its default
        run: |
          yq --inplace '.image.repository = strenv(REGISTRY) + "/closeranks"' deploy/chart/values.yaml
          helm package deploy/chart --destination dist
          helm push "dist/closeranks-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Publish the release, with the wheel, the sdist and the chart
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          awk '/^## /{n++; next} n==1' CHANGELOG.md >"$RUNNER_TEMP/notes.md"
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --notes-file "$RUNNER_TEMP/notes.md"
