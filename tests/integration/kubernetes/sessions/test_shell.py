"""These tests cover `shell`, `job exec` and `job forward`, as a member on real nodes."""

import os
import signal
import socket
from pathlib import Path

import pytest

from support.jobs import SMALL
from support.kubernetes import eventually
from support.sessions import detached, first_report, get, in_terminal, kill_kubectl, on_pipes
from support.terminal import CTRL_C

SERVE = "echo attempt $JOB_ATTEMPT >/tmp/index.html; exec httpd -f -p 127.0.0.1:8000 -h /tmp"


def test_shells_commands_and_ports(lab_on_nodes):
    """The checks share one cluster, which is slow to start."""
    a_shell_is_a_terminal_that_outlasts_its_connection(lab_on_nodes)
    a_command_has_its_own_streams_and_a_session_ends_by_itself(lab_on_nodes)
    a_running_job_can_be_entered_and_its_port_follows_a_restart(lab_on_nodes)


def a_shell_is_a_terminal_that_outlasts_its_connection(rig):
    line = f"shell {SMALL} --gpu l4 --image example.org/only-sh --setup 'echo set up; export A=b'"
    with in_terminal(rig, line) as terminal:
        terminal.shows("Waiting:")
        assert "$" in terminal.text
        rig.add_node("l4")
        terminal.shows("set up")
        terminal.type(
            "mine=$((6 * 7)); test -t 0 && echo $PWD-$A-$mine >file; read l <file; echo $l\r"
        )
        terminal.shows("/fs/ada-b-42")
        kill_kubectl(terminal.child.pid, "exec")
        terminal.type("echo again-$mine\r")
        terminal.shows("again-42")
        terminal.child.kill(signal.SIGKILL)
    (name,) = rig.jobs()
    assert (rig.share / "ada" / "file").exists()

    with in_terminal(rig, "shell") as terminal:
        terminal.shows("again-42")
        assert rig.jobs() == [name]
        terminal.type("echo loop-$mine; while :; do :; done\r")
        terminal.shows("loop-42")
        terminal.type(CTRL_C)
        terminal.shows("^C")
        terminal.type("mine=43\r~.")
        assert terminal.finish() == 0
    with in_terminal(rig, f"shell --name {name}") as terminal:
        terminal.shows("again-42")
        terminal.type("exit $mine\r")
        assert terminal.finish() == 43
    assert rig.endings(name) == [("failed", 43)]
    (log,) = (rig.share / "ada" / ".clustergen" / "logs").rglob("*.log")
    assert "set up" in log.read_text()
    assert "again" not in log.read_text()


def a_command_has_its_own_streams_and_a_session_ends_by_itself(rig):
    sent = os.urandom(6 << 20)
    idle = detached(rig, "shell --idle-minutes 0.05")
    assert idle["machine_hourly"] > 0
    line = f"shell {SMALL} --name pipes --image example.org/non-root --idle-minutes 0.01"
    with on_pipes(rig, line, "sh", "-c", "id -u; cat; echo last >&2; exit 3") as child:
        assert os.read(child.stdout.fileno(), 5) == b"1234\n"
        kill_kubectl(child.pid, "exec")
        out, err = child.communicate(sent)
    assert (child.returncode, out == sent, err.endswith(b"\nlast\n")) == (3, True, True)
    (attempt,) = rig.wait_until(idle["name"], state="done")["attempts"]
    assert "idle" in attempt["reason"]

    missing = rig.run("ada", f"shell {SMALL} --name pipes", "pyhton")
    assert (missing.status, missing.out, "pipes" in rig.jobs()) == (127, "", False)
    detached(rig, "shell --name evicted")
    rig.evict("evicted")
    assert rig.wait_until("evicted", state="failed")["attempts"][0]["ending"] == "preempted"
    assert rig.pods("evicted") == []


def a_running_job_can_be_entered_and_its_port_follows_a_restart(rig):
    rig.submit("web", "sh", "-c", SERVE, flags="--setup 'export FROM_SETUP=yes'")
    rig.wait_until("web", state="running")
    with on_pipes(rig, "job forward web 0:8000 --format json") as forward:
        report = first_report(forward)
        eventually(lambda: get(report["link"]) == (200, b"attempt 1\n"), "the page")
        assert rig.run("ada", f"job forward web {report['local_port']}:8000").status == 1
        with socket.socket() as other:  # Only the one address of the loopback is taken.
            other.bind(("127.0.0.2", report["local_port"]))

        said = rig.run("ada", "job exec web", "sh", "-c", "echo $JOB_NAME $FROM_SETUP; exit 9")
        assert (said.status, said.out, said.err) == (9, "web yes\n", "")
        assert rig.run("bo", "job exec ada/web", "true").status == 1
        with in_terminal(rig, "job exec web") as terminal:
            terminal.type("stty size\r")
            terminal.shows("150 100")
            terminal.child.setwinsize(40, 90)
            terminal.type("stty size; exit 4\r")
            terminal.shows("40 90")
            assert terminal.finish() == 4

        hangs_up = "trap 'touch /fs/ada/hung-up' HUP; echo; sleep 600"
        with on_pipes(rig, "job exec web", "sh", "-c", hangs_up) as child:
            child.stdout.readline()
        eventually((rig.share / "ada" / "hung-up").exists, "the command to end with its client")

        rig.evict("web")
        eventually(lambda: get(report["link"]) == (200, b"attempt 2\n"), "the second attempt")
        rig.run("ada", "job cancel web")
        assert forward.wait(120) == 0
    assert rig.run("ada", "job exec web", "true").status == 1


@pytest.mark.long
def test_failed_starts_and_the_rarer_paths(lab_on_nodes):
    rig = lab_on_nodes
    with on_pipes(rig, f"shell {SMALL} --gpu l4", "true") as child:
        while b"Waiting" not in (line := child.stderr.readline()):
            assert line
        os.killpg(child.pid, signal.SIGINT)
        assert child.wait(60) == 130
    failed = rig.run("ada", f"shell {SMALL} --setup 'echo oops; exit 5'", "true")
    assert (failed.status, "oops" in failed.err) == (5, True)
    assert rig.run("ada", f"shell {SMALL} --image example.org/no-such", "true").status == 1
    bare = rig.run("ada", f"notebook {SMALL} --image example.org/only-sh")
    assert (bare.status, "nor Python" in bare.err) == (1, True)
    assert rig.jobs() == []

    with in_terminal(rig, f"shell {SMALL} --idle-minutes 0.1") as terminal:
        terminal.shows("this session is idle")
        terminal.shows("because it was idle")
        assert terminal.finish() == 0
    saves = "trap 'sleep 3; echo saved >saved; exit 0' TERM; echo $((6 * 7)); sleep 600 & wait"
    with in_terminal(rig, f"shell {SMALL} --name saver") as terminal:
        terminal.type(f'sh -c "{saves}"\r')
        terminal.shows("; echo $((6 * 7))")
        terminal.shows(" 42")
        rig.run("ada", "job cancel saver")
        assert terminal.finish() != 0
    assert (rig.share / "ada" / "saved").exists()

    with in_terminal(rig, f"shell {SMALL} --name first") as terminal:
        terminal.type("echo $((6 * 7))\r")
        terminal.shows(" 42")
        second = rig.run("ada", f"shell {SMALL} --detach --format json")
        assert (second.json["joined"], "job cancel first" in second.err) == (False, True)
        assert rig.run("ada", "notebook --name first").status == 1
    rig.submit("waits", flags="--gpu l4")
    assert rig.run("ada", "job forward waits 0:80").status == 1
    rig.submit("array", "sleep", "600", flags="--array 2")
    rig.wait_until("array", running=2)
    index = ("sh", "-c", "echo $JOB_COMPLETION_INDEX")
    assert rig.run("ada", "job exec array --task 1", *index).out == "1\n"
    assert rig.run("ada", "job exec array --task 2", *index).status == 1
    assert rig.run("ada", "job exec array", "pyhton").status == 127
    rig.run("ada", f"job cancel array first {second.json['name']}")

    Path("code").mkdir()
    Path("code/notes.txt").write_text("sent")
    copied = rig.run("ada", f"shell {SMALL} --name copy --workdir code", "sh", "-c", "pwd; cat *")
    assert copied.out == "/fs/ada/jobs/copy\nsent"
    with on_pipes(rig, f"shell {SMALL}") as child:
        assert (child.communicate(b"echo script; exit 2")[0], child.returncode) == (b"script\n", 2)

    rig.plane.kubectl("create", "job", "plain", "-nada", "--image=busybox", "--", "sleep", "600")
    rig.wait_until("plain", state="running")
    with on_pipes(rig, "job exec plain", "cat") as child:
        assert child.communicate(b"in")[0] == b"in"
    rig.use_spec(nfs=None)
    assert "share" in rig.run("ada", "tensorboard :runs").err
    script = rig.run("ada", f"shell {SMALL} --format json", "sh", "-c", "pwd").json
    assert (script["stdout"], script["exit_status"]) == ("/\n", 0)


@pytest.mark.long
def test_a_command_outlasts_an_outage_and_a_closed_terminal_but_not_ctrl_c(lab_on_nodes):
    rig = lab_on_nodes
    script = "echo started-$((6 * 7)); read line; echo got-$line; sleep 600"
    with in_terminal(
        rig, f"shell {SMALL} --name long --task-hours 1", "sh", "-c", script
    ) as screen:
        screen.shows("started-42")
        config = Path(rig.flag("ada").partition("=")[2])
        working = config.read_text()
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            nowhere = f"127.0.0.1:{closed.getsockname()[1]}"
            config.write_text(working.replace(rig.plane.endpoint, nowhere))
            kill_kubectl(screen.child.pid, "exec")
            screen.shows("cannot be reached")
        screen.type("this\r")
        config.write_text(working)
        screen.shows("got-this")
        screen.child.kill(signal.SIGHUP)
        assert screen.finish() == 130
    assert rig.show("long")["state"] == "running"
    with on_pipes(rig, f"shell {SMALL}", "sh", "-c", "echo; sleep 600") as child:
        child.stdout.readline()
        os.killpg(child.pid, signal.SIGINT)
        assert child.wait(60) == 130
    assert rig.jobs() == ["long"]
    late = rig.run("ada", f"shell {SMALL} --task-hours 0.002 --name late", "sleep", "600")
    assert (late.status, rig.endings("late")) == (143, [("timed-out", 143)])
