"""A finding in the forms that ONNX Runtime's maintainers can use."""
