"""The kind `set`: check boxes. Each task gets the options that apply."""
