"""The local models: locating, loading and running the encoder and the classifier."""
