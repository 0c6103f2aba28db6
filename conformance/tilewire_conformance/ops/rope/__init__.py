"""The rotary position embedding."""
