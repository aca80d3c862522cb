"""Serves a shell, Jupyter or TensorBoard in a session's pod, and ends it when it is idle.

The supervisor runs this program with its own Python, so the image needs none. That Python has
only the modules that importing this program loads, so nothing may be imported later.
"""
