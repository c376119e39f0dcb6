"""What goes into the image. A back end builds it."""
