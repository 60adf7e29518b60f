"""Settings of the manual."""

import cellfathom

project, release = "cellfathom", cellfathom.__version__
copyright = "2027, the cellfathom developers"  # noqa: A001
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "jupyter_execute", "**/.ipynb_checkpoints"]
html_theme, html_title = "furo", "cellfathom"
default_role = "literal"
autodoc_typehints = "none"
myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
nb_execution_mode = "off"  # the tests run the tutorials
