# A Helm 4 post-renderer. It needs `closeranks` on PATH.
#   helm plugin install integrations/helm
#   helm template ./chart --post-renderer closeranks --post-renderer-args=--policies=policies
# With no terminal, set CLOSERANKS_LOG to a file to see why a render was denied.
apiVersion: v1
type: postrenderer/v1
name: closeranks
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/render.sh
