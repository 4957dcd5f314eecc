#!/usr/bin/env python3
"""usage: in_browser.py HEDDLE [TEST...]

Opens pages of `heddle explain --html` in Chromium, and uses them with the mouse.
"""

import json
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path
from tempfile import TemporaryDirectory

from browser import Browser, browser, find_chromium

KERNELS = Path(__file__).resolve().parents[2] / "examples/kernels"
HOSTILE = "</script><!--<script><img src=x onerror=alert(1)>&lt;\"'{facts}`${1}"


class Pages(unittest.TestCase):
    heddle: Path
    folder: Path
    page: Browser

    def run_heddle(self, *words: str | Path) -> str:
        return subprocess.run([self.heddle, *words], check=True, stdout=subprocess.PIPE, text=True).stdout

    def open(self, file: Path, target: str, *words: str) -> None:
        html = self.folder / "page.html"
        self.run_heddle("explain", file, "--target", target, *words, "--html", "-o", html)
        self.page.open(html)

    def write(self, name: str, text: str) -> Path:
        (self.folder / name).write_bytes(text.encode(errors="surrogateescape"))
        return self.folder / name

    def tab(self, name: str) -> None:
        self.page.click("[role=tab]", name)

    def check_quiet(self) -> None:
        for event in ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening"):
            self.assertEqual(self.page.seen(event), [])
        self.assertEqual(len(self.page.seen("Network.requestWillBeSent")), 1)

    def tearDown(self) -> None:
        self.check_quiet()

    def visit_tabs(self) -> str:
        """Gives all the text that was in sight."""
        text = ""
        for name in "lowered Coordinates Control Layouts Barriers Remarks Contract Arguments Accesses".split():
            self.tab(name)
            self.assertIn(name, self.page.texts("[aria-selected=true]"))
            text += "".join(self.page.texts("header, main, #details"))
        self.check_quiet()
        return text

    def marked(self, pane: str) -> str:
        return "\n".join(self.page.texts(f"#{pane} .marked"))

    def test_a_click_in_any_pane_marks_the_line_in_all(self) -> None:
        for target, store, barrier in (("gfx942", "global_store", "s_barrier"), ("sm_90", "st.global", "bar.sync")):
            self.open(KERNELS / "transpose.hed", target)
            self.assertEqual(self.page.texts(".marked"), [])
            self.page.click("#source .row", "y[j, i]")
            self.assertIn("y[", self.marked("graph"))
            self.assertNotIn("= x[", self.marked("graph"))
            self.assertRegex(self.marked("details"), "line 13 writes")
            self.assertEqual(set(self.page.texts("#assembly .marked .number")), {"13"})

            self.page.click("#graph .row", "= x[")
            self.assertIn("= x[i, j]", self.marked("source"))
            self.assertEqual(set(self.page.texts("#assembly .marked .number")), {"8"})

            for instruction, line in ((store, "13"), (barrier, "10")):
                self.page.click("#find")
                self.page.type(instruction)
                self.page.click("#assembly .row", instruction)
                self.assertEqual(self.page.texts("#source .marked .number"), [line])
            self.tab("lowered")
            self.assertIn("barrier", self.marked("graph"))

    def test_scrolling_loses_neither_a_click_nor_selected_text(self) -> None:
        self.open(KERNELS / "transpose.hed", "gfx942")
        self.page.click("#find")
        self.page.type("s_barrier")
        with self.page.pressing("#assembly .row", "s_barrier"):
            self.page.scroll("#assembly .list", 2)
        self.assertEqual(self.page.texts("#source .marked .number"), ["10"])

        self.page.evaluate("getSelection().selectAllChildren(document.querySelector('#assembly .barrier .text'))")
        for pixels in (36, -90):
            self.page.scroll("#assembly .list", pixels)
            self.assertEqual(self.page.evaluate("getSelection().toString()"), "s_barrier")
            tops = self.page.evaluate("[...document.querySelectorAll('#assembly .row')].map((row) => row.offsetTop)")
            self.assertEqual(tops, list(range(tops[0], tops[-1] + 1, 18)))
        self.page.click("#source .number", "8")
        self.assertEqual(self.page.texts("#source .marked .number"), ["8"])

        self.page.evaluate("Object.defineProperty(document.querySelector('#source .list'), 'scrollTop', {value: -5})")
        self.page.click("#source .row", "kernel")
        self.assertEqual(self.page.texts("#source .number")[0], "1")

    def test_a_barrier_has_its_reason_and_its_two_accesses(self) -> None:
        self.open(KERNELS / "transpose.hed", "sm_90")
        self.tab("Barriers")
        (card,) = self.page.texts("#details .card")
        self.assertRegex(card, r"line 8 write.*= x\[i, j\].*workgroup barrier.*line 13 read.*y\[j, i\].*can collide")
        self.page.click("#details a", "line 8")
        self.assertEqual(self.page.texts("#source .marked .number"), ["8"])

    def test_access_ranges_are_those_of_the_middle_workgroup(self) -> None:
        self.open(KERNELS / "gemm.hed", "gfx942", "m=300", "n=200", "k=100")
        sites = ["line 6 reads [128..256, 0..100]", "line 6 reads [0..100, 0..128]", "line 8 writes [128..256, 0..128]"]
        self.assertEqual(self.page.texts(".site"), sites)
        self.open(KERNELS / "laplacian.hed", "sm_90", "d=5", "h=3", "w=40")
        self.assertIn("line 8 reads [0..5, 0..3, 1..39] (4 accesses)", self.page.texts(".site"))
        self.assertIn("line 8 writes [1..4, 1, 1..39]", self.page.texts(".site"))
        self.open(KERNELS / "spmv.hed", "sm_90")
        self.assertIn("not drawn", "".join(self.page.texts(".site")))

    def test_a_gather_is_drawn_where_its_indices_point(self) -> None:
        text = """kernel k(n: i32, i: i32[4], x: f32[n, 16], y: f32[99, 16]) grid(1) threads(64) {
          let t = x[iota(4) * 3 - 2, 2 +: 8]
          y[i[0 +: 4], 0 +: 8] = t
          let rows = transpose(reshape(iota(6), 2, 3) * reshape(iota(2), 2, 1))
          atomic_add(y[rows + 20, iota(2) * 7], 1.0)
        }"""
        self.open(self.write("gather.hed", text), "sm_90", "n=7")
        _, gather, scatter, atomics = self.page.texts(".site")
        self.assertEqual(gather, "line 2 reads [1..5, 2..10]")
        self.assertRegex(scatter, "depends on the load_tile on line 3.*not drawn")
        self.assertEqual(atomics, "line 5 updates [20..26, 0..8]")
        runs = self.page.evaluate("facts.footprints.buffers[2].sites[1].runs")
        self.assertEqual([divmod(run[0], 16) for run in runs], [(20, 0), (23, 7), (24, 7), (25, 7)])

    def test_a_layout_says_who_holds_an_element(self) -> None:
        text = "kernel k(x: f32[8, 32] align(16)) grid(1) threads(64) { x[0 +: 8, 0 +: 32] = x[0 +: 8, 0 +: 32] * 2 }"
        self.open(self.write("tile.hed", text), "sm_90")
        self.tab("Layouts")
        # Each thread moves 16 bytes, and neighbours touch neighbouring memory. An element is 8 pixels wide.
        self.page.point(".layout canvas", x=8 * 6 + 4, y=8 * 5 + 4)
        self.assertEqual(self.page.texts(".readout"), ["[5, 6] is value 2 of thread 41: wave 1, lane 9."])
        self.tab("Coordinates")
        self.assertEqual(self.page.texts(".chain text")[-2:], ["strided 32, 1", "global x"])

    def test_the_assembly_is_the_compilers_and_its_pressure_fits_the_allocation(self) -> None:
        for target in ("gfx942", "sm_90"):
            self.open(KERNELS / "gemm.hed", target)
            self.visit_tabs()
            rows = self.page.evaluate("facts.assembly")
            assembly = self.run_heddle("compile", KERNELS / "gemm.hed", "--target", target, "--emit", "asm", "-o", "-")
            self.assertIn("\n".join(row[1] for row in rows), re.sub(r"\t; line \d+\n", "", assembly))
            report = json.loads(self.run_heddle("explain", KERNELS / "gemm.hed", "--target", target, "--json"))
            peak, accumulators = max(row[2] for row in rows), 128 * 128 // 256
            self.assertTrue(accumulators < peak <= report["resources"]["vector_registers"], peak)
            self.assertEqual(rows[-1][2], 0)
            self.assertIn(f"peak {peak} ", self.page.texts("#pressure-key")[0])

    def test_imported_ptx(self) -> None:
        ptx = self.folder / "scan.ptx"
        self.run_heddle("compile", KERNELS / "scan.hed", "--target", "sm_80", "-o", ptx)
        for target, instruction in (("gfx942", "s_barrier"), ("sm_90", "bar.sync")):
            self.open(ptx, target)
            self.visit_tabs()
            self.tab("Barriers")
            self.page.click("#details a")
            self.assertIn("bar.sync", self.marked("source"))
            self.assertIn(instruction, self.marked("assembly"))

    def test_names_stay_text(self) -> None:
        file_name = HOSTILE.replace("/", "") + "\udcff.hed"
        kernel = "kernel k(constructor: i32[4]) grid(1) threads(4) { constructor[thread.x] = 1 }"
        source = self.write(file_name, f"# {HOSTILE}\r{kernel}")
        self.open(source, "gfx942")
        self.assertEqual(self.page.texts("#source .text"), [f"# {HOSTILE}", kernel])
        self.assertTrue(self.page.texts("#file")[0].endswith(file_name.replace("\udcff", "\ufffd")))
        self.check_no_markup()

        # A saved graph may give any name to a buffer, a view or a variable.
        saved = self.run_heddle("compile", KERNELS / "transpose.hed", "--target", "sm_90", "--emit", "yaml", "-o", "-")
        saved = re.sub(r"^checksum: .*\n", "", saved, flags=re.M)
        self.open(self.write("k.yaml", saved.replace("name: tile", f"name: {json.dumps(HOSTILE)}")), "sm_90")
        self.assertIn(HOSTILE, self.visit_tabs())
        self.assertNotIn("Transposes through", "".join(self.page.texts("#facts")))
        self.check_no_markup()

        quoted = "".join(f"\\x{ord(c):02x}" for c in "</script><img>")
        text = (
            'kernel k(x: u8[?] at(0)) foreign(symbol("a$b"), parameter("p", ".u64", 0, 8)) threads(32) sync(manual) {\n'
            f'  opaque("membar.gl; // {quoted}") pinned\n}}'
        )
        self.open(self.write("foreign.hed", text), "sm_90")
        self.assertEqual(self.page.evaluate("document.title"), "a$b for sm_90")
        self.assertIn("</script><img>", "".join(self.page.texts("#assembly .text")))
        self.check_no_markup()

    def check_no_markup(self) -> None:
        self.assertEqual(self.page.evaluate("[document.scripts.length, document.images.length]"), [2, 0])
        self.check_quiet()

    def test_a_large_kernel_keeps_the_document_small(self) -> None:
        count = 3000
        body = "".join(f"  v = v * x[thread.x + {64 * i}] + 1.5\n" for i in range(count))
        header = "kernel k(n: i32, x: f32[n], y: f32[64]) grid(1) threads(64)"
        text = f"{header} {{\n  var v = 0.5\n{body}  y[thread.x] = v\n}}"
        self.open(self.write("large.hed", text), "gfx942")
        self.page.scroll("#source .list", 1e6)
        self.page.click("#source .row", "y[thread.x]")
        self.assertIn("global_store", self.marked("assembly"))
        self.assertIn("y[thread.x]", self.marked("graph"))
        self.page.click("#pressure", x=200)
        self.assertAlmostEqual(int(self.page.texts("#source .marked .number")[0]), count * 200 / 426, delta=count / 10)
        self.assertLess(self.page.evaluate("document.querySelectorAll('*').length"), 3000)
        self.visit_tabs()

    def test_an_empty_kernel_in_both_colour_schemes(self) -> None:
        self.open(self.write("empty.hed", "kernel k() grid(1) threads(1) {}"), "gfx942")
        self.assertIn("touches no memory", self.visit_tabs())
        for scheme, background in (("dark", "rgb(20, 23, 28)"), ("light", "rgb(255, 255, 255)")):
            self.page.prefer(scheme)
            self.assertEqual(self.page.evaluate("getComputedStyle(document.body).backgroundColor"), background)


def main(heddle: str, *tests: str) -> None:
    chromium = find_chromium()
    if not chromium:
        print("SKIPPED: the tests of `heddle explain --html` need Chromium")
        sys.exit(bool(os.environ.get("CI")))
    with TemporaryDirectory() as folder, browser(chromium) as page:
        Pages.heddle, Pages.folder, Pages.page = Path(heddle).resolve(), Path(folder), page
        unittest.main(argv=["in_browser", *(f"-k{test}" for test in tests)])


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
