"""One module or package for each backend, imported on first use. An adapter only translates."""
