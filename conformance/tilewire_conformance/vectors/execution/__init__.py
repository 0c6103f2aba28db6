"""Make the vectors that run descriptors, from the models' tiny cases, scenarios and rules.

Execution is Foundry's machine, so this is the one part of `vectors` that uses the device model.
"""
