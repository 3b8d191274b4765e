"""Serve MathJax from the site itself, so that no page needs a network."""

import shutil
from importlib.metadata import distribution

from sphinx.application import Sphinx
from sphinx.config import Config

SCRIPT = "tex-svg-full.js"


def installed_script() -> str:
    package = distribution("sphinx-mathjax-offline")
    return str(package.locate_file(f"sphinx-mathjax-offline/static/mathjax/{SCRIPT}"))


def name_script(app: Sphinx, config: Config) -> None:
    config.mathjax_path = SCRIPT


def copy_script(app: Sphinx, error: Exception | None) -> None:
    if app.builder.format == "html" and error is None:
        shutil.copy(installed_script(), app.outdir / "_static")


def setup(app: Sphinx) -> None:
    app.connect("config-inited", name_script)
    app.connect("build-finished", copy_script)
