"""Writing TFRecords of frames and masks, and inspecting them."""
