"""The routes of the browser's pages. A POST route returns the URL to open next."""
