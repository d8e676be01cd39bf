"""Feature sets and models in terms of the operators that ONNX supports, for export."""
