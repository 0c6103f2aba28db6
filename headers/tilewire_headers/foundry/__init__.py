"""The header checks that only Foundry's protocol needs."""
