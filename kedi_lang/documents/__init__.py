"""Documents as rows: the pages of PDFs, and the chunks of a long text."""
