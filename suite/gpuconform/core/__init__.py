"""The plain records that pass between the layers."""
