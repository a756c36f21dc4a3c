"""The studio shows a `TreeEditor` in a browser.

`session` holds the editor, and keeps its steps on disk. `server` has the routes, which
read `forms` and answer with the `book_view` and the `panel_view`. Every figure is formatted there,
so the scripts in `static/` only draw.
"""
