"""A small hybrid language model that runs as descriptors, from token ids to sampled tokens.

The model is 64 wide and has 192 tokens. Between the embedding and the head (a norm, top-k and the
sampler) lie three layers. Each reads an RMS norm of the residual stream and adds its output to it.
Every projection is a matmul with bf16 weights.

1. The gated-delta layer has 2 key heads and 4 value heads of 32, and 4 taps. It runs the gate op,
   CONV, an L2 norm of q and k, DELTA, a norm for each head and a SiLU gate. Its activations are
   fp32 from CONV's input to the last norm.
2. The attention layer has 4 query heads and 2 KV heads of 96, of which 64 features are rotated.
3. The MLP is 160 wide, and is two fused matmuls: SwiGLU, and the down projection with its residual.

Prefill takes 32 positions at a time, through gdnc in 16-row sub-chunks and attention's CHUNK mode.
Decode takes one position, through gdn on the same window and state, and attention's PARTIAL and
MERGE modes. Activations stay in device memory, and the sampler writes each token straight into the
embedding core's L1. The host uploads the weights, the prompt and each step's RoPE angles, and waits
for each op before it sends the next. Start reading at `generation.py`.
"""
