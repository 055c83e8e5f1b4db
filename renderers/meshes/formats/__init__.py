"""One reader per file format: `read(path, assets)` gives surfaces in the file's own axes."""
