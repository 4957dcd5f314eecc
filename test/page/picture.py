#!/usr/bin/env python3
"""usage: picture.py HEDDLE [PNG]

Takes the manual's picture of `heddle explain --html`, into docs/explain.png unless told. Needs Chromium and pngquant.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from browser import browser, find_chromium

ROOT = Path(__file__).resolve().parents[2]


def main(heddle: str, png: str = str(ROOT / "docs/explain.png")) -> None:
    with TemporaryDirectory() as folder, browser(find_chromium() or sys.exit("there is no Chromium")) as page:
        explain = "explain examples/kernels/gemm.hed --target gfx942 --html -o"
        subprocess.run([Path(heddle).resolve(), *explain.split(), f"{folder}/gemm.html"], cwd=ROOT, check=True)
        page.open(Path(folder, "gemm.html"))
        page.click("#source .row", "acc +=")
        page.click("#pressure", x=192)
        picture = page.screenshot()
    subprocess.run(["pngquant", "--force", "--nofs", "--strip", "--output", png, "64", "-"], input=picture, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
