"""Install the wheel, and then the last commit by its git URL, each into a clean environment.

Outside the checkout, each must run the README's examples and the `graphpad` command.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAVE = """
assert "site-packages" in gp.__file__, gp.__file__
assert (__import__("pathlib").Path(gp.__file__).parent / "py.typed").exists()
data.save("store")
print(len(data))
"""


def run(*command, cwd):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.run(
        command, cwd=cwd, env=env, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def check(requirement, folder):
    folder.mkdir()
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    programs = folder / "env/bin"
    run(programs / "python", "-m", "pip", "install", "--quiet", requirement, cwd=folder)
    examples = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.S))
    graphs = int(run(programs / "python", "-c", examples + SAVE, cwd=folder).split()[-1])
    report = json.loads(run(programs / "graphpad", "inspect", "store", "--json", cwd=folder))
    assert report["graphs"] == graphs > 0
    (folder / "edges.csv").write_text("source,target,day\nann,bo,2024-05-03\n")
    report = json.loads(run(programs / "graphpad", "inspect", "edges.csv", "--json", cwd=folder))
    assert report["sizes"]["nodes"]["total"] == 2
    print(f"ok: {requirement}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        run(sys.executable, "-m", "venv", "build", cwd=scratch)
        run(
            scratch / "build/bin/python",
            "-m",
            "pip",
            "wheel",
            "--quiet",
            "--no-deps",
            ROOT,
            cwd=scratch,
        )
        check(next(scratch.glob("*.whl")), scratch / "wheel")
        check(f"git+{ROOT.as_uri()}", scratch / "git")
