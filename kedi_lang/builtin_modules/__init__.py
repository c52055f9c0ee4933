"""The modules that `> import:` finds without any installation, and the Python behind them."""
