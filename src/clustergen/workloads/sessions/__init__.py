"""This package reaches into running jobs, and runs sessions: jobs that someone works in.

`task.py` follows a task to its pod, `access.py` runs a command there or forwards a port, and
`session.py` finds, awaits, joins and ends sessions. payloads/session runs in their pods.
"""
