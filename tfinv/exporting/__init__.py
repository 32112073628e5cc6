"""Writing a model as a SavedModel, an ONNX file or a LiteRT file."""
