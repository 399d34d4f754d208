"""`gpuconform check`: one model of the user's in every mode, and then its nodes."""
