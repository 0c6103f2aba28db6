"""The code that gdnc and gdn, the two families of the gated delta net, share.

A gated delta net is a recurrent layer with two phases. CONV is a short causal convolution, whose
window holds the last few inputs. DELTA updates one square state for each head by the delta rule,
under two gates: the decay and beta. gdnc runs up to 32 positions at once, for prefill, and gdn runs
them one by one, for decode. A strip is one row of tiles, which holds up to 32 positions.
"""
