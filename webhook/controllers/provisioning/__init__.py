"""Asking an autoscaler for nodes, with placeholder pods or a ProvisioningRequest."""
