"""The kind `text`: transcriptions, translations and other free text. Its model is in hrrasa.py."""
