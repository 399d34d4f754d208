"""The pages. Each has `show(reader)`, and is listed in `frame.py`."""
