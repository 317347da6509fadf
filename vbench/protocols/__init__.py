"""How videos become records: whole, or cut into clips."""
