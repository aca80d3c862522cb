"""This module reads secrets' names and values, and refuses those that no container could be given.

No message here quotes what it was given, because a mistyped name or line may be the value.
"""

import io
import re

from clustergen.errors import UsageError, UserError
from clustergen.secret_scan import find_secret
from clustergen.text import UNICODE, decode

MOST_BYTES = 1_000_000  # Kubernetes stores up to 1 MiB in a Secret.

_MOST_VARIABLE_BYTES = 128 * 1024 - 1  # Linux starts no program that has a longer NAME=VALUE.
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,252}")
_NAME = re.compile(r"_*[A-Za-z0-9]+(?:(?:[_-]+|\.)[A-Za-z0-9]+)*_*")
_FILES_GO_ON_THE_SHARE = "a variable holds text; put a file on the share with `clustergen cp`"


def may_be_a_value(name: str) -> bool:
    return "=" in name or "@" in name or find_secret(name[:500]) is not None


def check_name(name: str, is_variable: bool) -> None:
    if may_be_a_value(name):
        raise UsageError(
            "give only the secret's name, because other programs can read a command's arguments",
            "run `clustergen secret set NAME`, and paste the value at the prompt or pipe it in",
        )
    if len(name) > 200 or not _NAME.fullmatch(name):
        raise UsageError(
            "that is not a name for a secret",
            "use up to 200 letters and digits, with _, - or . between them, such as HF_TOKEN",
        )
    if is_variable and not _VARIABLE.fullmatch(name):
        raise UsageError(
            "the name becomes a variable, so it cannot have - or ., or begin with a digit",
            "use the name that your program reads, such as HF_TOKEN, or add --from-env-file FILE",
        )


def to_text(data: bytes, source: str) -> str:
    """Decode the input. Bytes that are not Unicode are kept, so that a value can be blamed."""
    if len(data) > MOST_BYTES:
        raise UserError(f"{source} has more than 1 MB", _FILES_GO_ON_THE_SHARE)
    return decode(data, UNICODE) or data.decode("utf-8-sig", "surrogateescape")


def single_value(name: str, text: str) -> str:
    """Return the value without the one newline that `echo` or an editor adds."""
    value = re.sub(r"\r?\n\Z", "", text)
    if not value.strip():
        hint = "type or paste it at the prompt, or pipe it to standard input"
        raise UserError("the value is empty", hint)
    _check_value(name, value, "the value")
    return value


def env_file_values(text: str, file: str) -> dict[str, str]:
    """Return an env file's variables. A `$` stays as it is, and the last of two equal keys wins."""
    from dotenv.parser import parse_stream

    values = {}
    for key, value, original, is_faulty in parse_stream(io.StringIO(text, newline=None)):
        if key is None and not is_faulty:
            continue
        blank_lines = original.string.removesuffix(original.string.lstrip()).count("\n")
        line = f"line {original.line + blank_lines} of {file}"
        if key is None or value is None or not _VARIABLE.fullmatch(key):
            raise UserError(
                f"{line} is not NAME=VALUE",
                "a name has letters, digits and _; a value of several lines goes in quotes",
            )
        if not value.strip():
            raise UserError(f"the value on {line} is empty", "fill it in, or remove that line")
        _check_value(key, value, f"the value on {line}")
        values[key] = value
    if not values:
        raise UserError(f"{file} sets no variable", "write one NAME=VALUE on each line")
    return values


def _check_value(name: str, value: str, what: str) -> None:
    if re.search("[\0\ud800-\udfff]", value):
        raise UserError(
            f"{what} is not UTF-8 text, or has a NUL byte",
            "save it as UTF-8, or encode binary data with `base64`",
        )
    if len(f"{name}={value}".encode()) > _MOST_VARIABLE_BYTES:
        raise UserError(f"{what} is over a variable's limit of 128 KiB", _FILES_GO_ON_THE_SHARE)
