"""Which gang goes where, and when. Pods, workloads and the time go in, and operations come out."""
