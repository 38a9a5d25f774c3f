"""Results as pages, figures and tables.

Most modules describe one command's result as a `Page` of `_util.evidence`, and draw nothing. These write any page:

    pages       the folder of a report: Markdown, HTML, figures and tables
    figures     a `Chart` as PNG, PDF or SVG
    tables      a `Table` as CSV and LaTeX, and numbers as its cells
    html        Markdown as one self-contained page
"""
