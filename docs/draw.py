"""Draws the manual's pictures: ``python -m docs.draw``, in a checkout with the ``test`` extra.

Each page that shows ``pictures/PAGE.png`` is run, and the Axes that it calls ``picture`` is saved.
"""

from io import BytesIO
from pathlib import Path

import matplotlib
from PIL import Image

from tests.test_docs import run_page

DOCS = Path(__file__).parent


def main():
    matplotlib.use("agg")
    (DOCS / "pictures").mkdir(exist_ok=True)
    for page in sorted(DOCS.glob("*.md")):
        name = f"pictures/{page.stem}.png"
        if f"]({name})" in page.read_text(encoding="utf-8"):
            figure = run_page(page)["picture"].figure
            figure.savefig(drawn := BytesIO(), dpi=80, bbox_inches="tight")
            # A palette keeps the file small.
            Image.open(drawn).quantize(128).save(DOCS / name, optimize=True)


if __name__ == "__main__":
    main()
