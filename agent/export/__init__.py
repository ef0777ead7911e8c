"""Writing a policy as ONNX or a SavedModel, which run without this project."""
