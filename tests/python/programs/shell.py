"""Runs the cells on standard input, a JSON list, in IPython, and prints what each one did.

With the argument `jupyter`, a cell's code is named as ipykernel names it: by a path in the
temporary folder, where no file is.
"""

import contextlib
import io
import json
import sys
import tempfile
import zlib

from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell


class JupyterCompiler(CachingCompiler):
    def get_code_name(self, raw_code, transformed_code, number):
        return f"{tempfile.gettempdir()}/ipykernel_1/{zlib.crc32(raw_code.encode())}.py"


compiler = JupyterCompiler if "jupyter" in sys.argv else CachingCompiler
shell = InteractiveShell.instance(compiler_class=compiler)
outcomes = []
for cell in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(output):
        result = shell.run_cell(cell, store_history=True)
    error = result.error_before_exec or result.error_in_exec
    outcomes.append(
        {
            "output": output.getvalue(),
            "value": repr(result.result),
            "error": error and type(error).__name__,
        }
    )
print(json.dumps(outcomes))
