"""The Compose project in the current folder, as its users drive it."""

import json


class Project:
    """It has the `run` and `attempt` of a host, so a `Queue` can use its login container."""

    def __init__(self, engine):
        self.engine = engine

    def compose(self, *words):
        return self.engine.run("compose", *words)

    def attempt(self, *command, user="root", service="login"):
        done = self.engine.attempt("compose", "exec", "-T", f"--user={user}", service, *command)
        done.stdout = done.stdout.encode()
        return done

    def run(self, *command, **options):
        done = self.attempt(*command, **options)
        assert done.returncode == 0, f"{command}: {done.said}"
        return done.stdout.decode()

    def containers(self):
        found = json.loads(self.engine.run("inspect", *self.compose("ps", "-aq").split()))
        return {one["Config"]["Labels"]["com.docker.compose.service"]: one for one in found}

    def print_logs(self):
        """pytest shows them if the test has failed."""
        lines = self.engine.attempt("compose", "logs", "--no-color").said.splitlines()
        print(*(line for line in lines if "munged:" not in line and "pmix" not in line), sep="\n")
