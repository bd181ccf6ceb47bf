"""Each rule of seams.py catches what it is for."""

import subprocess
import tempfile
import unittest
from pathlib import Path

import seams


def problems(source, name="rpc/planted.cc"):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / name
        path.parent.mkdir()
        path.write_text(source)
        (path.parent.parent / "channel").mkdir(exist_ok=True)
        (path.parent.parent / "channel" / "stream.h").touch()
        subprocess.run(["c++", "-O2", "-c", "-I", folder, path, "-o", f"{path}.o"], check=True)
        return "\n".join(seams.check(Path(folder), Path(folder)))


class Seams(unittest.TestCase):
    def test_catches_each_breach(self):
        for source, complaint in [
            ("#include <unistd.h>", "<unistd.h>"),
            ("#include <mutex>", "<mutex>"),
            ('#include <cstdlib>\nauto f() { return std::getenv("A"); }', "getenv"),
            ("#include <chrono>\nauto f() { return std::chrono::steady_clock::now(); }", "now()"),
            ("int f() { static int count; return ++count; }", "mutable static"),
            ("thread_local int count = 1;", "mutable static"),
        ]:
            with self.subTest(source):
                self.assertIn(complaint, problems(source))

    def test_layers_point_one_way(self):
        self.assertIn("may not include", problems('#include "channel/stream.h"', "base/planted.cc"))
        self.assertEqual(problems('#include "channel/stream.h"'), "")


if __name__ == "__main__":
    unittest.main()
