"""From a click on a state to the next frame that shows the new beliefs, in headless Chromium."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, print_table
from tests.services.test_console import Page, start_browser
from tests.stacks import RunningStack

CLICK = """
const [at, done] = arguments;
const nodes = document.querySelectorAll(".node");
const start = performance.now();
new MutationObserver((_, observer) => {
  observer.disconnect();
  requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
}).observe(document.querySelector(".findings"), { childList: true });
nodes[at % nodes.length].querySelector(".state").dispatchEvent(new MouseEvent("click"));
"""


def main() -> None:
    rows = []
    with (
        tempfile.TemporaryDirectory() as home,
        RunningStack(Path(home)) as stack,
        start_browser(home) as driver,
    ):
        page = Page(driver, home)
        for name in ("alarm", "pigs"):
            stack.client().add_model(next((DATA / "networks" / "bnlearn").glob(f"{name}.*")), name)
            page.open(f"http://{stack.address('console')}/#networks/{name}@1")
            page.sees("Click a state")
            # Each state is observed, then taken back.
            waits = [driver.execute_async_script(CLICK, turn // 2) for turn in range(40)]
            rows.append((name, len(page.all(".node")), float(np.median(waits)), float(max(waits))))
    print_table("A click in the console", ("network", "nodes", "median ms", "worst ms"), rows)


if __name__ == "__main__":
    main()
