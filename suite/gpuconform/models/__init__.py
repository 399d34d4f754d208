"""A user's model as a source of cases: reading it, editing it, and cutting pieces out of it."""
