"""Fills in the variables that a server's entry names, so that no key is in config.toml."""

import os
import re
from collections.abc import Mapping

from tiller.base import redaction
from tiller.errors import TillerError

VARIABLE = re.compile(r"(?:^|(?<= ))\$([A-Za-z_]\w*)\Z")


def resolve(values: Mapping[str, str]) -> dict[str, str]:
    """A value that is `$NAME`, or ends in it as `Bearer $NAME` does, comes from the environment."""
    resolved = dict(values)
    for name, value in values.items():
        if variable := VARIABLE.search(value):
            if not (taken := os.environ.get(variable[1], "").strip()):
                raise TillerError(f"needs the variable {variable[1]} in Tiller's environment")
            resolved[name] = value[: variable.start()] + taken
    redaction.remember_environment({k: v.rpartition(" ")[2] for k, v in resolved.items()})
    return resolved
