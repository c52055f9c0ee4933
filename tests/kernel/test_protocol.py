"""The kernel as Jupyter's own conformance suite sees it, started from the installed kernelspec."""

import os
import tempfile
from pathlib import Path
from typing import ClassVar
from unittest import mock

import jupyter_kernel_test

from tests.support.kernels import isolated_environment


class TestProtocol(jupyter_kernel_test.KernelTests):
    kernel_name = "kedi"
    language_name = "kedi"
    file_extension = ".kedi"
    code_hello_world = "> show: hello, world"
    code_stderr = "`import sys; print('oops', file=sys.stderr)`"
    code_generate_error = "= <nothing>"
    code_page_something = "zip?"
    code_clear_output = "`from IPython.display import clear_output; clear_output()`"
    code_inspect_sample = "%%python\nzip"
    code_history_pattern = "= `6*"
    supported_history_operations = ("tail", "search")
    completion_samples: ClassVar = [{"text": "%%python\nzi", "matches": {"zip"}}]
    complete_code_samples: ClassVar = [
        "= one",
        "[x] = `1`",
        "x",
        "x?",
        "%pip list",
        "@f():\n  = a\n",
        "%%python\n1\n\n",
    ]
    incomplete_code_samples: ClassVar = ["@f():", ">> A [b]", "```\nx = 1", "~Leg(port,", "%%python\nx = 1"]
    invalid_code_samples: ClassVar = ["[x] =", "> modle: a"]
    code_execute_result: ClassVar = [{"code": "= `6*7`", "result": "42"}, {"code": "= a b", "result": "a b"}]
    code_display_data: ClassVar = [{"code": "%kedi", "mime": "text/html"}]

    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        with mock.patch.dict(os.environ, isolated_environment(folder), clear=True):
            super().setUpClass()

    def test_language_info(self):
        info = self.kc.kernel_info(reply=True, timeout=15)["content"]["language_info"]
        assert (info["mimetype"], info["codemirror_mode"], info["pygments_lexer"]) == ("text/x-kedi", "kedi", "kedi")

    def test_a_body_is_indented(self):
        self.flush_channels()
        self.kc.is_complete("@f():\n  > if: `True`:")
        assert self.get_non_kernel_info_reply()["content"] == {"status": "incomplete", "indent": "    "}

    def test_debugpy_is_left_out_of_the_start_and_can_still_be_imported(self):
        self.flush_channels()
        code = "%%python\nimport sys\nassert 'debugpy' not in sys.modules\nimport debugpy"
        assert self.execute_helper(code)[0]["content"]["status"] == "ok"
