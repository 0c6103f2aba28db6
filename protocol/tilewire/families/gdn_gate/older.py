"""The gate op at upstream's revision c12c377, whose kernel takes 32 heads.

The sixteen words are the same, but a head's dt is 32 words after its A and not 64. A host and a
kernel of different revisions therefore complete with wrong decays.
"""

from tilewire.families.gdn_gate import for_heads

AT_C12C377 = for_heads("gdn-gate@c12c377", "The gate op for at most 32 heads", 32)
