"""The precision study: what chunk length, decay and correlated keys do to the delta rule."""
