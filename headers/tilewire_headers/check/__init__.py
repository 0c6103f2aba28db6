"""Headers against the schemas: constants compared, functions proved, hazards found."""
