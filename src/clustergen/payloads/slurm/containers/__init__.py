"""These modules run the cluster in containers, which have no systemd.

After the host's reboot Docker starts the containers in any order, so each waits for what it needs.
"""
