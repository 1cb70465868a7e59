import os
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_all_that_the_package_reads(toy, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    sources = [path for name in ("graphcap", "graphcap_cli") for path in (ROOT / name).rglob("*.*")]
    wanted = {path.relative_to(ROOT) for path in sources if path.suffix != ".pyc"}
    assert Path("graphcap/py.typed") in wanted
    assert [path for path in wanted if not (site / path).exists()] == []
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"graphcap", "graphcap_cli"}

    program = (
        "import graphcap; "
        f"print(graphcap.__file__, graphcap.Pipeline().caption({str(toy.graphs)!r})[0].caption)"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment
    )
    assert printed.decode().startswith(f"{site / 'graphcap' / '__init__.py'} a ")
