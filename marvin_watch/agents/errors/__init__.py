"""Why an agent's run ended, and when its allowance comes back."""
