"""Streamlit pages over a results store."""
