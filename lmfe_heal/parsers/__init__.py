"""Languages of outputs, read byte by byte."""
