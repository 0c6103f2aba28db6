"""What each kernel computes, as pure functions of arrays."""
