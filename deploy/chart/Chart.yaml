apiVersion: v2
name: closeranks
description: Keeps the ranks of a distributed job close together in the network
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.31.0-0"
keywords: [admission, gang-scheduling, gpu, topology]
