"""SQL models, one SELECT a file. A package only so that the wheel carries them."""
