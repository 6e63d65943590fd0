"""What is wrong with a workload. One file for each rule, or each few that belong together.

A check is given the subject and the object that would be stored. It never reads our own keys, so
writing them gets round nothing.
"""
