"""This package serves `cp`, `ls` and `rm`, and sends a job's code.

`remote` talks to the helper pod, `copying` decides what goes where, `browsing` lists and removes,
and `job_folder` gives a job its copy of the code.
"""
