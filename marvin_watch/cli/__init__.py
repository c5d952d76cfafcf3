"""Parse, call, print. A command imports only what it needs."""
