"""These tests run the real JupyterLab and TensorBoard, which pip installs in real pods."""

import json
import os
import signal
import urllib.request
from urllib.parse import parse_qs, urlsplit

from support.jobs import SMALL
from support.kubernetes import eventually
from support.sessions import detached, first_report, get, kill_kubectl, on_pipes

# It sends a cell to the kernel as a browser would, and leaves. The cell uses no CPU.
RUN_A_CELL = """
import glob, sys, jupyter_client
client = jupyter_client.BlockingKernelClient()
client.load_connection_file(glob.glob("/dev/shm/jupyter-*/kernel-*.json")[0])
client.start_channels()
client.wait_for_ready()
client.execute(sys.argv[1])
while client.get_iopub_msg()["msg_type"] != "execute_input":
    pass
"""
CELL = "import os, time\nwhile not os.path.exists('go'): time.sleep(1)\nopen('result', 'w').close()"
WRITE_EVENTS = """
from tensorboard.summary import Writer
writer = Writer("/fs/ada/runs/first")
writer.add_scalar("loss", 0.5, 1)
writer.close()
"""


def parts_of(link):
    address = urlsplit(link)
    assert address.hostname == "127.0.0.1"
    return f"http://{address.netloc}", parse_qs(address.query)["token"][0]


def assert_is_nowhere(token, rig):
    assert token not in json.dumps(rig.plane.get("jobs,pods", "-nada"))
    logs = list((rig.share / "ada" / ".clustergen" / "logs").rglob("*.log"))
    assert logs
    assert not [log for log in logs if token in log.read_text()]


def test_jupyter_and_tensorboard(lab_on_nodes, package_index):
    """The checks share one cluster, which is slow to start."""
    a_notebook_needs_its_token_and_a_cell_outlasts_ctrl_c_and_the_idle_time(lab_on_nodes)
    tensorboard_shows_a_folder_behind_a_token(lab_on_nodes)


def a_notebook_needs_its_token_and_a_cell_outlasts_ctrl_c_and_the_idle_time(rig):
    with on_pipes(rig, f"notebook {SMALL} --idle-minutes 0.3 --format json") as child:
        report = first_report(child)
        name, (site, token) = report["name"], parts_of(report["link"])
        assert get(f"{site}/api/kernels?token={token}", data=b"{}")[0] == 201
        assert rig.run("ada", f"job exec {name}", "python", "-c", RUN_A_CELL, CELL).status == 0
        assert get(report["link"])[0] == 200
        assert get(f"{site}/api/kernels")[0] == 403
        kill_kubectl(child.pid, "port-forward")
        eventually(lambda: get(f"{site}/api/kernels?token={token}")[0] == 200, "the same port")
        os.killpg(child.pid, signal.SIGINT)
        assert child.wait(60) == 130

    # This shell has the same idle time, so its end shows that the time has passed.
    rig.wait_until(detached(rig, "shell --idle-minutes 0.3")["name"], state="done")
    again = rig.run("ada", "notebook --detach --format json").json
    assert (again["name"], again["joined"]) == (name, True)
    (rig.share / "ada" / "go").touch()
    assert "idle" in rig.wait_until(name, state="done")["attempts"][0]["reason"]
    assert (rig.share / "ada" / "result").exists()
    assert_is_nowhere(token, rig)


def tensorboard_shows_a_folder_behind_a_token(rig):
    earlier = rig.jobs()
    rig.use_spec(jobs=None)
    missing = rig.run("ada", "tensorboard :runs")
    assert (missing.status, "/fs/ada/runs" in missing.err, rig.jobs()) == (1, True, earlier)
    (rig.share / "ada" / "runs").mkdir()
    with on_pipes(rig, "tensorboard :runs --format json") as child:
        report = first_report(child)
        site, token = parts_of(report["link"])
        assert report["pool"] == "default"
        written = rig.run("ada", f"job exec {report['name']}", "python", "-c", WRITE_EVENTS)
        assert written.status == 0, written.said
        assert get(f"{site}/data/runs")[0] == get(f"{site}/?token={token[::-1]}")[0] == 403
        browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())
        assert b"TensorBoard" in get(report["link"], browser)[1]
        eventually(lambda: get(f"{site}/data/runs", browser) == (200, b'["first"]'), "the run")
        assert_is_nowhere(token, rig)
        with on_pipes(rig, "tensorboard :runs --format json") as second:
            assert first_report(second)["joined"]
            os.killpg(second.pid, signal.SIGINT)
            assert (second.wait(60), get(f"{site}/data/runs", browser)[0]) == (130, 200)
        os.killpg(child.pid, signal.SIGINT)
        assert child.wait(60) == 0
    assert rig.jobs() == earlier
