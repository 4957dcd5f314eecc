// Keeps the layer's target non-empty.
