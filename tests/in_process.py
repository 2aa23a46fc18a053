"""Runs `catmon` without the cost of a new interpreter."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from monitor.cli import main


@dataclass
class Done:
    out: str
    err: str

    @property
    def rows(self):
        return json.loads(self.out)


def catmon(*arguments, status=0):
    out, err, argv, code = io.StringIO(), io.StringIO(), sys.argv, 0
    sys.argv = ["catmon", *map(str, arguments)]
    try:
        with redirect_stdout(out), redirect_stderr(err):
            main()
    except SystemExit as exit:
        code = exit.code
    finally:
        sys.argv = argv
    assert code == status, out.getvalue() + err.getvalue()
    return Done(out.getvalue(), err.getvalue())
