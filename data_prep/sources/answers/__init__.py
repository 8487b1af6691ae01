"""What a person has said in `drm teach`: the file that keeps it, and the labels that it gives."""
