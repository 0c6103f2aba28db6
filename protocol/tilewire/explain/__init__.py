"""What blocks and queue regions mean, as values. `tilewire decode` prints them."""
