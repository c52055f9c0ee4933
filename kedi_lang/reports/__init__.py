"""How reports read: in a terminal, as plain text and as HTML. Rich is imported by the first one that is drawn."""
