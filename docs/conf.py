"""Sphinx's settings. Build the site with ``sphinx-build -W docs build/site``."""

import gpuclust

project, release = "gpuclust", gpuclust.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"

default_role = "py:obj"
highlight_language = "none"
myst_heading_anchors = 3

autodoc_default_options = {"members": True, "inherited-members": "BaseEstimator,BaseException"}
autodoc_typehints = "none"
napoleon_use_ivar = True
napoleon_use_param = False
strip_signature_backslash = True  # keeps the underscore that ends a fitted attribute


def _skip_plumbing(app, what, name, member, skip, options):
    """Leave out scikit-learn's own methods, whose text refers to its site."""
    return name.endswith(("_request", "_routing", "set_output")) or None


def setup(app):
    app.connect("autodoc-skip-member", _skip_plumbing)
