#!/bin/sh
# Renders the plain manifests from the chart, into deploy/ or into the folder given.
set -eu
deploy=$(dirname "$0")
out=${1:-$deploy}

render() {
  yaml=$("${HELM:-helm}" template closeranks "$deploy/chart" \
    --namespace closeranks-system --kube-version 1.31.0 "$@") || return
  echo "# Rendered from deploy/chart by deploy/render.sh. Edit the chart, not this file."
  # Helm's versions differ in blank lines, and Argo CD would obey the hook annotations.
  printf '%s\n' "$yaml" | sed -e '/^$/d' -e '/^# Source:/d' -e '/helm\.sh\/hook/d' -e '/^  annotations:$/d'
}

mkdir -p "$out/uninstall"
# Both are rendered first, so that a failure leaves the files as they were.
install=$(render --no-hooks)
uninstall=$(render --show-only templates/uninstall.yaml)
printf '%s\n' "$install" >"$out/closeranks.yaml"
printf '%s\n' "$uninstall" >"$out/uninstall/release.yaml"
