"""One self-contained page about rules, to send or to print."""
