"""These programs serve ssh inside a job's container, whose image need not have a server."""
