"""Takes dashboard.png again, from the demo's data. It needs Playwright, and `chromium` on the PATH."""

import sys
import tempfile
from pathlib import Path

from rocmonitor.cli import demo_data
from rocmonitor.web.server import serving

HERE = Path(__file__).resolve().parent
WIDTH = 1080


def main(out=HERE / "dashboard.png"):
    sys.path.append(str(HERE.parents[1] / "benchmarks"))
    from browser import DRAWN, chromium

    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        demo = demo_data.Demo(Path(folder))
        list(demo.play())
        deployment = demo.monitor.deployment
        with serving(lambda: deployment, "127.0.0.1", 0) as url:
            page = browser.new_page(viewport={"width": WIDTH, "height": 800})
            page.goto(f"{url}/monitors/{demo_data.NAME}")
            page.wait_for_selector(DRAWN)
            last = page.locator("#auc").bounding_box()
            area = {"x": 0, "y": 0, "width": WIDTH, "height": last["y"] + last["height"] + 10}
            page.screenshot(path=out, full_page=True, clip=area)


if __name__ == "__main__":
    main(*sys.argv[1:])
