"""Sphinx configuration."""

import skhv

project = "skhv"
copyright = "2027, the skhv developers"  # noqa: A001 (Sphinx's name for it)
release = skhv.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
myst_heading_anchors = 2
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"(demo|loans)\.py",
    "within_subsection_order": "FileNameSortKey",
    "parallel": 2,
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "skhv"
html_show_sourcelink = False
html_theme_options = {"header_links_before_dropdown": 6}
html_sidebars = {
    page: [] for page in ("benchmarks", "changelog", "contributing", "mathematics")
}
