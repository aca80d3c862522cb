"""usage: python -m controller.share_usage SHARE_FOLDER CREDENTIALS_FOLDER

Writes how full the share is into a Record. It has a pod of its own, because a pod that mounts the
share cannot start while the share is down.
"""

import os
import signal
import sys
import time
from pathlib import Path

from .api import Api, ApiError, Object
from .records import PATH, TYPE

_NAME = "share-usage"
_MEASURE_SECONDS = 5
_REPORT_SECONDS = 60


def measure(folder: str) -> Object:
    """Count as `df` does. This waits for as long as the server does not answer."""
    disk = os.statvfs(folder)
    return {
        "usedBytes": (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
        "freeBytes": disk.f_bavail * disk.f_frsize,
        "usedInodes": disk.f_files - disk.f_ffree,
        "freeInodes": disk.f_ffree,
        "measured": int(time.time()),
    }


def is_news(usage: Object, last: Object) -> bool:
    """Whether the last report is old, or the free room has changed by a twentieth."""
    return (
        not last
        or abs(usage["measured"] - last["measured"]) >= _REPORT_SECONDS
        or any(abs(usage[key] - last[key]) > last[key] / 20 for key in ("freeBytes", "freeInodes"))
    )


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    api = Api(Path(sys.argv[2]))
    last: Object = {}
    while True:
        try:
            if is_news(usage := measure(sys.argv[1]), last):
                api.apply(f"{PATH}/{_NAME}", TYPE | {"metadata": {"name": _NAME}, "usage": usage})
                last = usage
        except (ApiError, OSError) as error:
            print(error, flush=True)
        time.sleep(_MEASURE_SECONDS)


if __name__ == "__main__":
    main()
