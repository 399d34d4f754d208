"""How far each op's results may be off, grouped as the ops are. Every module here is loaded."""
