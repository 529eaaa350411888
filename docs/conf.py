"""Sphinx's settings. `make docs` builds the site from the pages here and from the docstrings."""

from importlib import metadata

project, release = "cgc-rl", metadata.version("cgc-rl")
html_theme, html_title, html_show_copyright = "furo", f"cgc-rl {release}", False
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.viewcode"]
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order, autodoc_inherit_docstrings = "bysource", False
autodoc_typehints, autodoc_typehints_description_target = "description", "documented_params"
autodoc_default_options = {"members": True}
