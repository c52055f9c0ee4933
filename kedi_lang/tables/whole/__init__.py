"""Jobs across rows: `kedi.join`, `kedi.dedupe`, `kedi.top` and `kedi.reduce`."""
